"""The HTML report. Users' text goes only into the escaped HTML, never into a plot."""

from collections.abc import Iterable
from colorsys import hls_to_rgb
from html import escape

from ..._text import printable
from .findings import Findings
from .outcomes import Setting
from .plots import Plot, Runs, as_image, plots_for
from .tables import describe_test, detail_rows, error_lines, figure_columns

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444", "#7b3294"]
_PHONE = "(max-width: 44rem)"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem; line-height: 1.3; margin-bottom: .5rem }
h2 { font-size: 1.1rem; margin: 2rem 0 .25rem }
img { width: 100% } summary { cursor: pointer; padding: .3rem 0 } .target { color: #57606a }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .5rem; text-align: right; border-bottom: 1px solid #e4e7eb }
td { white-space: nowrap } thead th { vertical-align: bottom; overflow-wrap: normal }
tbody th, .ranking th:first-child { text-align: left } tbody th { font-weight: normal }
.details th { white-space: pre; padding-right: 2rem }
.ranking { width: 100% } .ranking thead th:first-child { width: 52% }
.best { background: #edf8f1 }
span { display: inline-block; margin-right: .6rem }
.note, .breach { padding: .4rem .8rem; border-left: 4px solid #e69f00; background: #fff8e6 }
.breach { border-color: #c62828; background: #fdeeee }
i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; border-radius: 2px }
"""
# Each row becomes a card, so that no figure hides beyond the edge of the screen.
_PHONE_STYLE = """
body { margin-top: 1rem } h1 { font-size: 1.2rem } .ranking thead { display: none }
.ranking tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(6.5rem, 1fr));
  align-items: end; border-bottom: 1px solid #c9ced6; padding: .4rem 0 }
.ranking tbody th { grid-column: 1 / -1; border: 0 }
.ranking td { text-align: left; border: 0; padding: .1rem 0 .1rem .5rem; white-space: normal }
.ranking td::before { content: attr(data-name); display: block; font-size: .7rem; color: #57606a }
"""


def page(findings: Findings) -> str:
    settings = [setting for _, setting in findings.ranked]
    colours = dict(zip(settings, _colours(len(settings)), strict=True))
    labels = {each: _label(rank, each, colours[each]) for rank, each in findings.ranked}
    runs = [(colours[setting], setting.typical.report) for setting in settings]
    is_sweep = bool(settings[0].options)
    key = _each("div", labels.values())
    key = f"<details><summary>Key to the colours</summary>{key}</details>" if is_sweep else ""
    verdict, errors = findings.verdict, error_lines(findings)
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(describe_test(findings))}</title>",
            f"<style>{_STYLE}@media {_PHONE} {{{_PHONE_STYLE}}}</style>",
            f"<h1>{escape(verdict.headline)}</h1>\n<p>{escape(verdict.reason)}</p>",
            *(f'<p class="note">{escape(text)}</p>' for text in findings.warnings),
            *(f'<p class="breach">{escape(text)}</p>' for text in findings.breaches),
            f'<p class="target">{escape(describe_test(findings))}</p>',
            _ranking(findings, labels) if is_sweep else _details(settings[0]),
            f"<h2>Errors</h2><ul>{_each('li', map(escape, errors))}</ul>" if errors else "",
            *(
                f"<h2>{name}</h2>{_picture(name, plot, runs)}{key}"
                for name, plot in plots_for(runs)
            ),
            _all_details(labels) if is_sweep else "",
            "</html>\n",
        ]
    )


def _colours(count: int) -> list[str]:
    if count <= len(_COLOURS):
        return _COLOURS[:count]
    # Evenly spaced hues, with neighbours set apart by their lightness.
    mixes = (hls_to_rgb(n / count, (0.3, 0.55)[n % 2], 0.75) for n in range(count))
    return ["#" + bytes(round(255 * part) for part in mix).hex() for mix in mixes]


def _each(tag: str, contents: Iterable[str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for content in contents)


def _label(rank: int, setting: Setting, colour: str) -> str:
    options = (escape(printable(f"{name}={value}")) for name, value in setting.options.items())
    return f'<i style="background:{colour}"></i><b>{rank}.</b> {_each("span", options)}'


def _ranking(findings: Findings, labels: dict[Setting, str]) -> str:
    columns = figure_columns(findings)
    head = _each("th", ["rank and setting", *(column.heading for column in columns)])
    rows = []
    for row, (setting, label) in enumerate(labels.items()):
        cells = "".join(f'<td data-name="{name}">{cells[row]}</td>' for name, cells in columns)
        mark = ' class="best"' if setting in findings.verdict.best else ""
        rows.append(f"<tr{mark}><th>{label}</th>{cells}</tr>")
    body = "\n".join(rows)
    return f'<table class="ranking"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _details(setting: Setting) -> str:
    rows = (f"<th>{name}</th><td>{value}</td>" for name, value in detail_rows(setting))
    return f'<table class="details"><tbody>{_each("tr", rows)}</tbody></table>'


def _all_details(labels: dict[Setting, str]) -> str:
    folds = (f"<summary>{label}</summary>{_details(setting)}" for setting, label in labels.items())
    return f"<h2>Every figure</h2>{_each('details', folds)}"


def _picture(name: str, plot: Plot, runs: Runs) -> str:
    """A phone gets a plot of its own, as the wide one's text would shrink to nothing."""
    narrow, wide = as_image(plot, runs, inches=4), as_image(plot, runs, inches=9)
    source = f'<source media="{_PHONE}" srcset="{narrow}">'
    return f'<picture>{source}<img alt="{name}" src="{wide}"></picture>'
