"""The guard's memory of lately seen texts, and of its reviewers' decisions.

`entries` are what is kept, `rules` say when they hold a text, `stores` share and save them, and
`memory` is the public class.
"""
