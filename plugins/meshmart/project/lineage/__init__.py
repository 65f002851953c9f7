"""Where each column of a project comes from, and what uses it. It follows from the declarations alone."""

from meshmart.project.lineage.graph import Branch, Lineage, branches_of
from meshmart.project.lineage.model import ROWS, Link, Node, Role, Trace

__all__ = ["ROWS", "Branch", "Lineage", "Link", "Node", "Role", "Trace", "branches_of"]
