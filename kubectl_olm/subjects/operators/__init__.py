"""An operator that OLM manages, as a subject.

An upgrade goes through path.py (which hops), plan.py (all of them checked), hop.py (one hop's steps) and,
if that hop fails, rollback.py.
"""
