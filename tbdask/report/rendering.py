"""Fills a template, and folds its style and scripts into the page."""

import base64
import functools
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from tbdask.report import amounts


def render(page: str, scripts: tuple[str, ...], **values: object) -> str:
    """`page` names an HTML template and a style sheet in assets/."""
    html = _template(page, scripts).render(values)
    # A file name that is not UTF-8 reaches us with lone surrogates, which could not be saved.
    return html.encode(errors="replace").decode()


@functools.cache
def _template(page: str, scripts: tuple[str, ...]) -> Template:
    environment = Environment(
        loader=PackageLoader("tbdask.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(size=amounts.size, share=amounts.share, probability=amounts.probability)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    script = '"use strict";\n' + _read(*scripts)
    constants = {"style": Markup(_read("base.css", f"{page}.css")), "script": Markup(script), "policy": _policy(script)}
    return environment.get_template(f"{page}.html", globals=constants)


def _read(*names: str) -> str:
    return "\n".join(files("tbdask.report").joinpath("assets", name).read_text(encoding="utf-8") for name in names)


def _policy(script: str) -> str:
    """No network, and no script but this one."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'none'"
    )
