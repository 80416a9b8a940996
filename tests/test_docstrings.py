"""Every object on the API page has a complete docstring, whose examples pass doctest."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import hdselect
from hdselect.methods.base import Selector
from hdselect.preprocessing import Preparation

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
API = (DOCS_DIRECTORY / "api.md").read_text("utf-8")
EXCLUDED_MEMBERS = runpy.run_path(str(DOCS_DIRECTORY / "conf.py"))["autodoc_default_options"]["exclude-members"].split(
    ", "
)
AUTODOC_PATTERN = re.compile(r"^\.\. auto(\w+):: ([\w.]+)(\n +:members:(.*))?", re.MULTILINE)


def iter_with_methods(item, names):
    """Yield `item` and its methods `names`. An empty list means `fit` and all that the class itself defines."""
    yield item
    if inspect.isclass(item):
        defined_names = [
            name for name in ("fit", *vars(item)) if not name.startswith("_") and name not in EXCLUDED_MEMBERS
        ]
        members = [getattr(item, name, None) for name in (defined_names if names == [] else names or [])]
        yield from filter(inspect.isfunction, members)


def iter_documented_objects():
    for directive, path, has_members, members in AUTODOC_PATTERN.findall(API):
        if directive == "module":
            module = importlib.import_module(path)
            defined_names = [name for name, item in vars(module).items() if getattr(item, "__module__", None) == path]
            for name in getattr(module, "__all__", defined_names):
                if not name.startswith("_") and callable(getattr(module, name)):
                    yield from iter_with_methods(getattr(module, name), [])
        elif directive != "exception":
            yield from iter_with_methods(
                pkgutil.resolve_name(path), re.findall(r"\w+", members) if has_members else None
            )


DOCUMENTED_OBJECTS = list(dict.fromkeys(iter_documented_objects()))


def find_missing_documentation(item):
    """Return the parameters and sections that the docstring of `item` omits."""
    _, *parts = re.split(r"^(\w+)\n-+$", inspect.getdoc(item) or "", flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if inspect.isclass(item) and not issubclass(item, BaseEstimator):
        return [] if item.__doc__ else ["a docstring"]  # Users never construct these result classes.
    names = " ".join(re.findall(r"^[\w*][\w*, ]*", sections.get("Parameters", ""), re.MULTILINE))
    signature = inspect.signature(item)
    required = set(signature.parameters) - {"self"}
    if inspect.isfunction(item) and signature.return_annotation not in (None, "None"):
        required.add("Returns")
    if inspect.isclass(item) and item not in (Selector, Preparation):
        required |= {"Examples", "References"} if issubclass(item, Selector) else {"Examples"}
    return sorted(required - {*sections, *re.findall(r"\w+", names)})


def test_api_page_lists_every_export():
    exports = [getattr(hdselect, name) for name in hdselect.__all__]
    assert not [item for item in exports if callable(item) and f"hdselect.{item.__name__}\n" not in API]


def test_docstrings_public_objects_have_required_sections():
    assert len(DOCUMENTED_OBJECTS) > 50
    assert not {
        item.__qualname__: find_missing_documentation(item)
        for item in DOCUMENTED_OBJECTS
        if find_missing_documentation(item)
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "item", [item for item in DOCUMENTED_OBJECTS if ">>>" in (item.__doc__ or "")], ids=lambda item: item.__name__
)
def test_docstring_example_passes_doctest(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(item.__doc__, {}, item.__qualname__, None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(example).failed
