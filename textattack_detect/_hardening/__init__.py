"""Train a classifier on attacks, so that it is itself harder to evade.

`data` reads and splits the texts, `attacking` makes the attacks, `learners` train each kind of
classifier, `rounds` alternates the two, and `run` has the public function.
"""
