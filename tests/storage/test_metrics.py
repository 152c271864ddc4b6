"""metrics.csv, as a run, a kill or a spreadsheet leaves it."""

import csv
import errno
import io
import re
import tracemalloc
from pathlib import Path

import pytest
from lightning.pytorch.loggers.logger import DummyLogger

from lit_rl.cli import main
from lit_rl.experiments.report.runs import find_runs
from lit_rl.storage.loggers import MetricsLogger
from lit_rl.storage.metrics import read_rows
from lit_rl.support.messages import UserError
from tests.support import fit
from tests.tiny_runs import fit_command, metric_rows, resume, run_folders, tiny

PATH = Path("metrics.csv")
TEXT = "step,loss,eval/return,coût\n100,0.5,,\n200,1e-05,-3.25,7\n100000,nan,12.5,\n"


def quoted(text, decimal="."):
    saved = io.StringIO()
    rows = [[cell.replace(".", decimal) for cell in row] for row in csv.reader(text.splitlines())]
    csv.writer(saved, quoting=csv.QUOTE_ALL).writerows(rows)
    return saved.getvalue()


def european(text):
    return text.replace(",", ";").replace(".", ",")


def steps_as(spec, text):
    return re.sub(r"^\d+", lambda step: format(int(step[0]), spec), text, flags=re.M)


def everything(text):
    saved = european(steps_as(".2E", text)).replace("\n", "\r\n;;\r\n", 2)
    return saved.rstrip().encode("utf-8-sig")


RESAVED = {
    "decimal commas": european,
    "semicolons and points": lambda text: text.replace(",", ";"),
    "quoted": quoted,
    "quoted decimal commas": lambda text: quoted(text, ","),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", '\n,,,\n\n"",""\n'),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "short rows": lambda text: re.sub(",+\n", "\n", text).rstrip(),
    "100.0": lambda text: steps_as(".1f", text),
    "1E+05": lambda text: steps_as(".0E", text),
    "no final line end": str.rstrip,
    "everything": everything,
    "padded": lambda text: text.replace(",", " , ").replace("\n", " \n "),
    "padded and quoted": lambda text: quoted(text).replace(",", ", "),
    "Excel's separator line": lambda text: "sep=;\n" + european(text),
    "UTF-16, big end first": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}


def save(content, path=PATH):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def opened(step):
    logger = MetricsLogger()
    logger.open(PATH, step)
    return logger


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_resume_restores_the_file_that_a_spreadsheet_saved(resave):
    save(resave(TEXT))
    opened(100_000).log_metrics({"loss": 2}, step=100_001)
    assert PATH.read_bytes().decode() == f"{TEXT}100001,2,,\n"


def test_a_column_s_name_in_a_code_page_is_kept():
    save(TEXT.encode("cp1252"))
    opened(100_000)
    assert PATH.read_bytes() == TEXT.encode("cp1252")


def test_names_in_another_case_keep_their_columns():
    save(TEXT.replace("step,loss,eval/return", "Step,LOSS,Eval/Return"))
    logger = opened(100_000)
    logger.log_metrics({"loss": 2}, step=100_000)
    logger.log_metrics({"eval/return": 3}, step=100_001)
    assert PATH.read_bytes().decode() == TEXT.replace("nan", "2") + "100001,,3,\n"


def test_a_run_s_own_names_may_differ_in_case_alone_and_hold_separators():
    for step in (1, 2):
        logger = opened(step - 1)
        for value, name in enumerate(("Gap", "gap", "a;b", "c,d")):
            logger.log_metrics({name: value}, step=step)
    assert PATH.read_text() == 'step,Gap,gap,a;b,"c,d"\n1,0,1,2,3\n2,0,1,2,3\n'


@pytest.mark.parametrize("text", ["step;a,b\n1;2,5", 'step;"a,b"\n1;2,5', "step\ta,b\n1\t2.5"])
def test_a_name_may_hold_a_comma_where_the_separator_is_another(text):
    save(text)
    assert list(read_rows(PATH)) == [{"step": "1", "a,b": "2.5"}]


def test_line_ends_and_letters_may_straddle_the_pieces_that_are_read(monkeypatch):
    monkeypatch.setattr("lit_rl.storage.table.CHUNK_BYTES", 1)
    save((TEXT + "x\n").replace("\n", "\r\n").encode("utf-16"))
    rows = read_rows(PATH)
    assert [next(rows)["coût"] for _ in range(3)] == ["", "7", ""]
    with pytest.raises(UserError, match="row 5: step is 'x'"):
        next(rows)


def test_a_users_logger_fails_with_its_own_error_and_is_not_called_a_full_disk():
    class Remote(DummyLogger):
        def log_metrics(self, metrics, step=None):
            raise OSError(errno.ENETUNREACH, "Network is unreachable")

    with pytest.raises(OSError, match="Network is unreachable"):
        fit(tiny(), logger=Remote())


def shouted(text):
    header, rows = text.split("\n", 1)
    return f"{header.upper().replace(',', ' , ')}\n{rows}".encode()


@pytest.mark.parametrize("resave", [everything, shouted])
def test_a_run_reports_the_same_and_resumes_after_a_spreadsheet_saved_it(resave):
    main(fit_command(eval_every=8, log_every=4))
    (folder,) = run_folders()
    rows, (before,) = metric_rows(folder), find_runs([folder])
    save(resave((folder / "metrics.csv").read_text()), folder / "metrics.csv")
    (after,) = find_runs([folder])
    assert len(before.evaluations) == 4 and (after.evaluations == before.evaluations).all()
    resume(folder, "--model.total_steps", 32)
    resumed = [{name.lower(): row[name] for name in row} for row in metric_rows(folder)]
    assert resumed[: len(rows)] == rows and resumed[-1]["step"] == "32"
    assert (folder / "metrics.csv").read_text().lower().count("loss/critic") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,a\n1,2\n\n3,#VALUE!\n", "row 4: a is '#VALUE!'"),
        ("step;a\n1;01. Mai", "row 2: a is '01. Mai'"),
        ("step,a\n1.5,2\n", "row 2: step is '1.5'"),
        ("step,a\n1,2\n,2\n", "row 3: step is ''"),
        ("step;a\n1.000;2\n", "row 2: .* two readings"),
        ('step,a,b\n1,"1,234",0.5\n', "row 2: a is '1,234'"),
        ("step,a\n2,1\n1,1\n", "row 3: step 1 follows step 2"),
        ("step,a\n1,0,5\n", "row 2: it has more values"),
        ("step,a,a\n1,2,3\n", "row 1: two columns"),
        ("a,b\n1,2\n", "row 1: no column is called step"),
        pytest.param("step\n" + "1" * 2**21, "row 2: it is longer", id="endless row"),
    ],
)
def test_what_cannot_be_read_is_refused_by_file_and_row_and_nothing_is_lost(text, message):
    save(text)
    with pytest.raises(UserError, match=f"metrics.csv, {message}"):
        opened(0)
    assert PATH.read_text() == text and list(Path().iterdir()) == [PATH]


def test_a_resume_and_a_report_name_the_same_row(capsys):
    main(fit_command())
    (folder,) = run_folders()
    path = folder / "metrics.csv"
    path.write_text(text := path.read_text().replace("\n24,", "\nx,"))
    assert find_runs([folder])[0].reason.startswith("metrics.csv, row 2: step is 'x'")
    with pytest.raises(SystemExit, match="1"):
        resume(folder, "--model.total_steps", 32)
    assert f"{path}, row 2: step is 'x'" in capsys.readouterr().err and path.read_text() == text


@pytest.mark.parametrize("length", range(len("200,-1.5e-05,nan")))
def test_metrics_go_back_to_the_checkpoints_step_wherever_a_kill_tore_the_last_row(length):
    save("step,a,b\n5,1,\n10,2,\n15,3,\n" + "200,-1.5e-05,nan"[:length])
    logger = opened(10)
    logger.log_metrics({"c": 7}, step=10)
    logger.log_metrics({"a": 4}, step=2**24 + 1)
    assert PATH.read_text() == "step,a,b,c\n5,1,,\n10,2,,7\n16777217,4,,\n"


def test_a_file_that_is_saved_again_in_mid_run_goes_on():
    save(TEXT)
    logger = opened(100_000)
    save(everything(TEXT))
    logger.log_metrics({"coût": 1}, step=100_000)
    assert PATH.read_bytes().decode() == TEXT.replace("12.5,", "12.5,1")


def test_neither_a_resume_nor_a_new_column_holds_the_rows_in_memory():
    save("step,a\n" + "".join(f"{step},0.123456789\n" for step in range(10_000)))
    tracemalloc.start()
    opened(10_000).log_metrics({"b": 1}, step=10_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000  # as dicts they take 3 MB
    assert [row["b"] for row in read_rows(PATH)] == [""] * 10_000 + ["1"]
