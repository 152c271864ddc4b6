"""Counterfactual experience augmentation (CEA): imagined transitions for actions not taken."""
