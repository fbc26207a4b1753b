"""What lfjax knows of a source language: its plain form, its parts and values, and its mutations. No JAX is needed."""

from lfjax.forms.check import problems
from lfjax.forms.form import Form, Part, Problem, Value
from lfjax.forms.gathering import gather_vocabulary
from lfjax.forms.languages import LANGUAGES, read
from lfjax.forms.literal import literal
from lfjax.forms.mutation import Mutation, mutations
from lfjax.forms.text_mutation import TextMutation, text_mutations
from lfjax.forms.vocabulary import Vocabulary

__all__ = [
    "LANGUAGES", "Form", "Mutation", "Part", "Problem", "TextMutation", "Value", "Vocabulary", "gather_vocabulary",
    "literal", "mutations", "problems", "read", "text_mutations",
]  # fmt: skip
