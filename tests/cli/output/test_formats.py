from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kubectl_olm.base.codes import Code
from kubectl_olm.cli.output.formats import Page
from kubectl_olm.kube.finding import warning

PIECES = [
    *"`*_[]()<>|#!&\\~:@$-1. a\n",
    "www.a.example",
    "http://a.example",
    "&amp;",
    "![a](b)",
    "<img>",
    "```",
]
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def page_with(text):
    page = Page(f"a {text}")
    page.facts({"Name": f"a {text}"})
    page.table(("A", "B"), [(f"a{text}", text or "a")])
    page.findings([warning(Code.FAILED, text or "a", None, f"a {text}".replace("\n", ""), [f"a{text}"])])
    page.command(f"a {text}")
    return PARSER.parse(str(page))


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_clusters_text_stays_text(text):
    tokens, plain = page_with(text), page_with("a")
    assert [each.type for each in tokens] == [each.type for each in plain]
    inline = [child for each in tokens for child in each.children or ()]
    assert sum(each.type == "strong_open" for each in inline) == 2
    assert {each.type for each in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    words = " ".join(each.content for each in inline if each.type == "text")
    assert [sign for sign in ("@", "#", "://", "www.", "&", "$") if sign in words] == []
