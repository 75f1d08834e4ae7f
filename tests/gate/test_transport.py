import subprocess

import pytest

from sinobench.gate import transport


@pytest.mark.parametrize("own", [None, "glibc.malloc.hugetlb=1"])
def test_geant4s_setting_joins_the_users_own_tunables(monkeypatch, own):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if own:
        monkeypatch.setenv("GLIBC_TUNABLES", own)
    monkeypatch.setattr(subprocess, "run", lambda command, env, **_: env)
    tunables = transport._python("-V")["GLIBC_TUNABLES"].split(":")
    assert tunables == ["glibc.rtld.optional_static_tls=2000000", *filter(None, [own])]
