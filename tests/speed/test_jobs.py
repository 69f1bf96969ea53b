import os
import tempfile

from gpuguard.speed.jobs import Jobs


def test_words_stay_words_and_only_a_success_has_a_folder(tmp_path, monkeypatch):
    odd = tmp_path / "it's a $(folder)"
    odd.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    jobs, word = Jobs(2), "a 'b' \"c\" $HOME; `d`"
    try:
        jobs.add("fails", ["false"])
        jobs.add("speaks", ["sh", "-c", 'printf %s "$0" >&2', word])
        with open(os.path.join(jobs.wait_for("speaks"), "stderr")) as file:
            assert file.read() == word
        assert jobs.wait_for("fails") is None and jobs.wait_for("unknown") is None
        assert (jobs.ended(), len(jobs)) == (2, 2)
    finally:
        jobs.close()
    assert not list(odd.iterdir())
