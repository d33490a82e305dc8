"""Heads: models that each give one or more scores f(x, z), for the pool to weigh.

A head is one file with a function `learn`, listed in `pooling.HEADS`.
"""
