import copy

from hypothesis import given
from hypothesis import strategies as st

from kubectl_olm.manifests.json_patch import json_patch

WORDS = st.sampled_from(["a", "b/c", "~0", "name"])
VALUES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3)
)


def applied(value, operations):
    root = {"": copy.deepcopy(value)}
    for each in operations:
        *way, last = (part.replace("~1", "/").replace("~0", "~") for part in each["path"].split("/"))
        holder = root
        for key in way:
            holder = holder[int(key) if isinstance(holder, list) else key]
        if each["op"] == "test":
            assert holder[last] == each["value"]
        elif each["op"] == "remove":
            del holder[last]
        elif last == "-":
            holder.append(each["value"])
        else:
            holder[last] = each["value"]
    return root[""]


@given(VALUES, VALUES)
def test_a_patch_leads_from_the_one_to_the_other(old, new):
    assert applied(old, json_patch(old, new)) == new


def test_an_addition_to_a_named_item_pins_nothing_else():
    old = {"containers": [{"name": "a", "image": "1", "args": ["x"]}]}
    new = {"containers": [{"name": "a", "image": "1", "args": ["x", "y"]}]}
    later = {"containers": [{"name": "a", "image": "2", "args": ["z"]}]}
    assert applied(later, json_patch(old, new)) == {
        "containers": [{"name": "a", "image": "2", "args": ["z", "y"]}]
    }
