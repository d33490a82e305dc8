"""The emulator's other form: the distribution of each step, given the past and the parameters.

200 runs of 100 points are 20,000 examples, so a flexible model is well fed where one of whole series starves.
"""
