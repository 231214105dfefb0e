"""The private view of files."""

from torchmatrix.worker.files import view


def test_two_processes_may_create_one_file_at_once(tmp_path, monkeypatch):
    own = view.View(view.Layout(str(tmp_path), {str(tmp_path): True}, {}, prepares=False))
    place, look = own.place(tmp_path / "log"), view.status_of

    def just_before_the_other(path):
        found = look(path)
        (tmp_path / "log").touch()
        return found

    monkeypatch.setattr(view, "status_of", just_before_the_other)
    assert own.to_write(place) == place.stored
