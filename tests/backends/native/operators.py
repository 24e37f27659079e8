"""Runs a native operator as far as its plan."""

from tests.backends.native.planning import plan
from tests.support.offline import context_for


def rendered(operator, **context):
    operator.render_template_fields(context)
    return operator


def prepared(operator):
    return operator._prepare(context_for(operator))


def planned(operator):
    return plan(prepared(operator).builder.job)
