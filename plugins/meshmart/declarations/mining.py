"""The fields of a report whose rows are computed from its SELECT, and are not just its result."""

from meshmart.declarations.documents import Document


class Analysis(Document):
    pass
