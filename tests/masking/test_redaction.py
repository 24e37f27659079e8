import json

import pytest

from airflow_spark_lifecycle.masking import mask, redact, secrets_in
from tests.masking import secret_names as table

SPARKS_DEFAULT = "(?i)secret|password|token|access[.]?key"
PLAIN_ARGUMENTS = [part for flag in table.PLAIN_FLAGS for part in (flag, "ordinary", f"{flag}=ordinary")]


def specs_with(name):
    if name.startswith("-"):
        return [{"arguments": [name, "hunter2"]}, {"arguments": (f"{name}=hunter2",)}]
    if "." in name:
        hadoop = {"hadoopConf": {name.removeprefix("spark.hadoop."): "hunter2"}}
        return [{"sparkConf": {name: "hunter2"}}, hadoop, {"args": ["--conf", f"{name}=hunter2"]}]
    return [{"env": [{"name": name, "value": "hunter2"}]}, {"sparkConf": {f"spark.executorEnv.{name}": "hunter2"}}]


def with_regex(regex, conf=(), **spec):
    return {"sparkConf": {"spark.redaction.regex": regex, **dict(conf)}, **spec}


@pytest.mark.parametrize("name", [*table.SECRET_PROPERTIES, *table.SECRET_VARIABLES, *table.SECRET_FLAGS])
def test_the_value_of_a_secret_name_is_masked(name):
    assert {secrets_in(spec) for spec in specs_with(name)} == {("hunter2",)}
    assert redact(f"refused {name}=hunter2 today") == f"refused {name}=*** today"


@pytest.mark.parametrize("name", [*table.PLAIN_PROPERTIES, *table.PLAIN_VARIABLES, *table.PLAIN_FLAGS])
def test_the_value_of_any_other_name_is_shown(name):
    assert {secrets_in(spec) for spec in specs_with(name)} == {()}
    assert redact(f"refused {name}=hunter2 today") == f"refused {name}=hunter2 today"


@pytest.mark.parametrize("text", table.TEXTS_WITH_A_SECRET)
def test_only_the_secret_part_of_a_text_is_masked(text):
    assert secrets_in({"arguments": [text]}) == secrets_in({"driver": {"javaOptions": text}}) == ("hunter2",)
    assert redact(text) == text.replace("hunter2", "***")


@pytest.mark.parametrize("text", table.PLAIN_TEXTS)
def test_an_ordinary_text_is_shown(text):
    assert secrets_in({"arguments": [text]}) == ()
    assert redact(text) == text


@pytest.mark.parametrize(
    ("spec", "printed"),
    [
        ({"arguments": ["--password=a b,c;d&e"]}, "a b,c;d&e"),
        ({"arguments": ["--password", 12345678]}, "12345678"),
        ({"arguments": [json.dumps({"password": 'quo"ted é'})]}, 'quo"ted é'),
        ({"arguments": [json.dumps([{"name": "DB_PASSWORD", "value": "hunter2"}])]}, "hunter2"),
        ({"arguments": ["postgresql://etl:hunter%402@db"]}, "hunter@2"),
        ({"arguments": ["postgresql://etl:hun@ter2@db"]}, "hun@ter2"),
        ({"arguments": [f"https://aws:{'long' * 400}@repository/maven"]}, "long" * 400),
        ({"spark.sql.catalog.ice.header.Authorization": "Bearer hunter2"}, "hunter2"),
        ({"spark.sql.catalog.ice.credential": "client:hunter2"}, "hunter2"),
        ({"AWS_SECRET_ACCESS_KEY": "/abc/DEF+123"}, "/abc/DEF+123"),
        ({"PEM": f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n{'B' * 64}\n-----END PRIVATE KEY-----"}, "B" * 64),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_secret_is_masked_as_the_job_would_print_it(spec, printed):
    assert mask(f"<{printed}>", secrets_in(spec)) == "<***>"


def test_a_brace_does_not_end_a_password():
    assert redact("jdbc:x://db;password=abc{hunter2;user=etl") == "jdbc:x://db;password=***;user=etl"


def test_what_points_to_a_secret_is_no_secret():
    spec = {
        "volumes": [{"secret": {"secretName": "warehouse"}}],
        "imagePullSecrets": ["registry"],
        "s3connection": {"credentials": {"secretClass": "warehouse"}, "credentialsSecret": "warehouse"},
        "driver": {"secrets": [{"name": "warehouse", "path": "/mounted", "secretType": "Generic"}]},
        "sparkConf": {"spark.kubernetes.driver.secretKeyRef.DB_PASSWORD": "warehouse:password"},
        "env": [{"name": "DB_PASSWORD", "value": "$(FROM_SECRET)"}, {"name": "PWD", "value": "/opt/spark"}],
        "arguments": ["--credentials", "/keys/account.json", "--token", "--verbose"],
    }

    assert secrets_in(spec) == ()


@pytest.mark.parametrize(
    "regex",
    [
        "(?i)pin",
        f"{SPARKS_DEFAULT}|pin",
        "(?i)secret|(?i)pin",
        "(?i).*(token|pin).*",
        r"(?<word>\QPIN\E)|pin(?!g)",
        r"\p{Lu}IN|[n-p&&[^o]]in",
    ],
)
def test_the_jobs_own_regex_adds_names(regex):
    spec = with_regex(
        regex,
        {"spark.card.PIN": "in-conf", "spark.driver.extraJavaOptions": "-Dcard.pin=in-options"},
        env=[{"name": "CARD_PIN", "value": "in-env"}],
        arguments=["--pin", "in-arguments", *PLAIN_ARGUMENTS],
        mapping="a field of the manifest",
    )

    assert mask("in-conf in-options in-env in-arguments", secrets_in(spec)) == "*** *** *** ***"
    assert mask("ordinary, a field of the manifest", secrets_in(spec)) == "ordinary, a field of the manifest"


def test_the_jobs_own_regex_adds_values_as_in_spark():
    assert secrets_in(with_regex("AKIA[0-9A-Z]{4}", {"spark.user": "AKIA1234"})) == ("AKIA1234",)


@pytest.mark.parametrize("regex", [SPARKS_DEFAULT, "(?i)secret|password|token|access[.]key", "(?i)token|secret"])
def test_sparks_default_regex_adds_nothing(regex):
    conf = dict.fromkeys(table.PLAIN_PROPERTIES, "tokenizer")

    assert secrets_in(with_regex(regex, conf, arguments=PLAIN_ARGUMENTS)) == ()


@pytest.mark.parametrize(
    "regex",
    [
        *("(", "*", "\\", r"\p{javaLowerCase}", "a{99999999999999999999}", "(" * 5000 + ")" * 5000, ""),
        *("(a+)+$", "(a|aa)+$", "(a|a)" * 50 + "$", "a?" * 60 + "a" * 60 + "$", ".*" * 20 + "=", "(|a){999999999}="),
        *(r"(?=(a*)*=)", r"(a*)\1*\1*\1*\1*\1*\1*=", None, 5),
    ],
    ids=lambda regex: str(regex)[:20],
)
def test_a_regex_that_is_broken_or_would_never_finish_adds_nothing(regex):
    conf = {f"spark.{'a' * 60}!": f"{'a' * 60_000}!", "spark.db.password": "hunter2"}

    assert secrets_in(with_regex(regex, conf)) == ("hunter2",)


@pytest.mark.parametrize(
    "piece",
    ["a", "aB", "a.", "a=", "://", "://a:", ":", " ", "\\", '"', "token", "token.", "--token ", 'password="', "pwd={"],
)
def test_a_line_of_any_length_is_redacted(piece):
    """At this size, anything slower than linear runs into the suite's time limit."""
    line = piece * (1024 * 1024 // len(piece))

    assert redact(f"password=hunter2 {line}").startswith("password=*** ")


def test_shared_parts_and_cycles_are_read_once():
    spec = {"password": "hunter2"}
    spec["itself"] = spec
    for _ in range(5000):
        spec = [spec, spec]

    found = secrets_in(spec)

    assert found == ("hunter2",)
