"""No module imports itself by way of others. Imports in functions and under TYPE_CHECKING count."""

import grimp
import networkx as nx


def test_there_is_no_import_circle():
    imports = grimp.build_graph("kubectl_olm", exclude_type_checking_imports=False, cache_dir=None)
    graph = nx.DiGraph(
        (module, imported)
        for module in imports.modules
        for imported in imports.find_modules_directly_imported_by(module)
    )
    assert len(graph) > 100
    circles = (graph.subgraph(each) for each in nx.strongly_connected_components(graph) if len(each) > 1)
    assert [[importer for importer, _ in nx.find_cycle(each)] for each in circles] == []
