"""Takes exported files through `meshmart add` and `meshmart run`, as a user does."""

import io

import openpyxl
import yaml
from typer.testing import CliRunner

from meshmart.cli import app
from meshmart.core.errors import MeshmartError


class User:
    """Has one table, `t`, unless another is named."""

    def __init__(self, project, monkeypatch):
        self.project = project
        monkeypatch.chdir(project.root)
        monkeypatch.setenv("MESHMART_SOURCE", project.source)
        monkeypatch.setenv("MESHMART_WAREHOUSE", project.warehouse)

    def save(self, content, name="t.csv"):
        """In text, ` / ` separates lines."""
        (path := self.project.exports / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else (content.replace(" / ", "\n") + "\n").encode())
        return path

    def save_days(self, *contents, first=1):
        for day, content in enumerate(contents, first):
            self.save(content, f"t/2024-03-{day:02}.csv")

    def command(self, *arguments):
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    def add(self, *options, load="full", table="t"):
        return self.command("add", table, "--load", load, *options)

    def question(self, *options, load="full"):
        try:
            said = self.add(*options, load=load)
        except MeshmartError as error:
            assert not list(self.project.root.glob("include/tables/*"))
            return str(error)
        raise AssertionError(f"Nothing was asked:\n{said}")

    @property
    def declared(self):
        return yaml.safe_load((self.project.root / "include/tables/ods_t.yaml").read_text(encoding="utf-8"))

    def run(self, **options):
        """The table's rows in its declared columns, sorted."""
        self.project.run(**options)
        table = "ods_t" if self.declared["kind"] in ("full", "snapshot") else "ods_t_current"
        columns = ", ".join(f"`{name}`" for name in self.declared["columns"])
        return sorted(self.project.lines(f"SELECT {columns} FROM {table}"))

    @property
    def quarantined(self):
        return sorted(reason for (reason,) in self.project.query("SELECT reasons FROM meta_quarantine"))


def workbook(merged=(), formats=None, **sheets):
    """`merged` and `formats` are for the first sheet."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        book.worksheets[0].merge_cells(cells)
    for cell, format in (formats or {}).items():
        book.worksheets[0][cell].number_format = format
    book.save(content)
    return content.getvalue()
