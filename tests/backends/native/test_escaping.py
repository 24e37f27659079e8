import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_spark_lifecycle.backends.native import properties
from tests.backends.native.planning import AWKWARD, driver_args, driver_conf, driver_env, plan

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
pieces = st.sampled_from([*AWKWARD, *"$()\\ \t\n\f=:#!u"]) | st.characters(codec="utf-8", exclude_characters="\0\r")
texts = st.lists(pieces, max_size=8).map("".join)


@seeded
@given(texts)
def test_any_text_reaches_the_driver_unchanged(text):
    conf = {"spark.plain": text, "spark.password": text}
    planned = plan(application_args=[text], env_vars={"PLAIN": text}, secret_env={"HIDDEN": text}, conf=conf)
    assert driver_args(planned)[-1] == text
    assert driver_env(planned).items() >= {"PLAIN": text, "HIDDEN": text}.items()
    assert driver_conf(planned).items() >= conf.items()


@seeded
@given(st.dictionaries(texts | st.text(), (texts | st.text()).filter(properties.survives_a_file), max_size=3))
def test_a_properties_file_reads_back(conf):
    text = properties.dump(conf)
    assert text.isascii()
    assert properties.load(text) == conf


@pytest.mark.parametrize(
    "text",
    [
        "a=b c",
        "a b c  ",
        "\ufeff  a : b c\r\n",
        "# a=x \\\n! a=y\n\na\t=\tb \\\r\n    c",
        "a=x\r\\u0061=\\b\\ c\\",
    ],
)
def test_properties_as_people_write_them(text):
    assert properties.load(text) == {"a": "b c"}
