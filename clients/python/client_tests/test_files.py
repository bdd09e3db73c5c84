import io
import os

from .support import BoxTest


class Files(BoxTest):
    def test_text_and_bytes_come_back_unchanged(self) -> None:
        files = self.box.files
        for text in ("", "hi", "\ufeffa\r\né\0"):
            files.write("/tmp/deep/er/a", text)
            self.assertEqual(files.read("/tmp/deep/er/a"), text)
        for size in (8 << 20, (8 << 20) + 1):
            data = os.urandom(size)
            files.write("big", data, mode=0o400)
            self.assertEqual(files.read("big", format="bytes"), data)
            self.assertEqual(files.get_info("big").mode, 0o400)
            files.remove("big")
        files.write("stream", io.BytesIO(data))
        files.write("stream", b"!", append=True)
        self.assertEqual(b"".join(files.stream("stream")), data + b"!")
        self.assertEqual(list(self.project.iterdir()), [])

    def test_holes_and_generated_files_are_read_whole(self) -> None:
        self.box.run("echo a >sparse; truncate -s 9M sparse")
        self.assertTrue(self.box.files.read("sparse", "bytes") == b"a\n".ljust(9 << 20, b"\0"))
        self.assertEqual(self.box.files.read("/proc/version"), self.box.run("cat /proc/version").stdout)

    def test_failures_are_the_usual_exceptions(self) -> None:
        self.assertRaisesRegex(FileNotFoundError, "missing", self.box.files.read, "missing")
        self.assertRaises(NotADirectoryError, self.box.files.list, "/etc/passwd")
        self.assertRaises(OSError, self.box.files.write, "/usr/new", "")
        self.box.files.write("binary", b"\xff")
        self.assertRaises(UnicodeDecodeError, self.box.files.read, "binary")

    def test_entries(self) -> None:
        files = self.box.files
        files.make_dir("d/e")
        files.write(b"d/\xff", "abc")
        self.box.run("ln -s e d/link")
        self.assertEqual([(entry.path, entry.type, entry.symlink_target) for entry in files.list("d")],
                         [("d/e", "dir", None), ("d/link", "symlink", "e"), ("d/\udcff", "file", None)])
        files.rename(files.list("d")[-1].path, "moved")
        self.assertEqual(files.get_info("moved").size, 3)
        files.remove("d")
        self.assertEqual((files.exists("d"), files.exists("moved"), files.exists("moved/x")), (False, True, False))

    def test_trees_are_copied_in_and_out(self) -> None:
        (self.project / "a:b").mkdir()
        (self.project / "a:b/file").write_text("text")
        self.box.files.upload(self.project / "a:b", "/tmp/tree")
        self.box.run("cp -r /tmp/tree made")
        self.box.files.download("made", self.project / "back")
        self.assertEqual((self.project / "back/file").read_text(), "text")
