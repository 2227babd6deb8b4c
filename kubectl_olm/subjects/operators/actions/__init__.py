"""The actions on an operator's objects. The subject plans their way back itself, so none is restorable."""
