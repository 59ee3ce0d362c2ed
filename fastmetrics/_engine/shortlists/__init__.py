"""Cut each row down to the few cells that can matter, when only its top k is read.

A row's *shortlist* has the cells that its truth lists, and the best k of the others that `exclude`
leaves. Whatever the truth means, and whichever way true and false cells of one score are ordered,
the row's top k is among them. So they are given to the statistics as sparse scores, and no
statistic knows of the cut.
"""
