import tomllib

import pytest

from shortlist_engine.offline.tuning.study import Finding
from shortlist_engine.offline.tuning.writing import write_settings

FOUND = Finding("wmf", "generator", settings={"factors": 32, "confidence": 2.5, "exact": True})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# mine\n[training]\nseed = 1  # lucky",
        "[generators.wmf]\nfactors = 8  # small\n\n# next\n[training]\nseed = 1\n",
        "[generators.svd]\n[training]\nseed = 1\n[generators.wmf]\nfactors = 8\n",
        "[generators.svd]\n[training]\nseed = 1\n[generators.popular]\n",
        "[generators.wmf.index]\nmethod = 'exact'\n",
        "[generators]\nwmf = { factors = 8 }  # inline\n",
        "generators = { svd = {} }\n",
        "generators.wmf.factors = 8\ntraining.seed = 1\n",
        "generators.svd.factors = 8\ntraining.seed = 1\n",
    ],
)
def test_settings_are_added_and_all_else_is_kept(tmp_path, text):
    (path := tmp_path / "shortlist.toml").write_text(text)
    path.chmod(0o600)
    expected = tomllib.loads(text)
    generators = expected.setdefault("generators", {})
    generators["wmf"] = FOUND.settings | generators.get("wmf", {})

    write_settings(tmp_path, FOUND)

    assert tomllib.loads(path.read_text()) == expected
    assert all(line.partition("#")[2] in path.read_text() for line in text.splitlines())
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_finding_without_settings_makes_no_file(tmp_path):
    write_settings(tmp_path, Finding("wmf", "generator"))
    assert not list(tmp_path.iterdir())
