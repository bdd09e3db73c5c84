"""Everyday programs give the same output and status as natively."""
import shutil

from tests.box import ROOT, Box, heavy, in_every_jail

SHELL_SCRIPT = r"""
trap 'echo leaving' EXIT
trap 'echo caught USR1' USR1
kill -USR1 $$
printf 'b\na\nc\na\n' | sort | uniq -c | while read -r count word; do echo "$word=$count"; done
(exit 3) & first=$!
mkfifo "$1"
sh -c 'echo through a fifo >"$0"; exec sleep 100' "$1" & second=$!
cat "$1"; rm "$1"
wait $first; echo "first $?"
kill $second; wait $second 2>/dev/null; echo "second $?"
yes | head -n 2
echo "$(echo nested "$(echo deeper)")"
cat <<END
here $((6 * 7))
END
exec 3>"$1"; echo one >&3; echo two >>"$1"; exec 3>&-; cat "$1"; rm "$1"
no-such-command 2>/dev/null; echo "missing $?"
echo to stderr >&2
exit 7
"""

PYTHON_SCRIPT = r"""
import asyncio, concurrent.futures, mmap, multiprocessing, os, signal, sqlite3, subprocess, sys, tempfile, threading

def square(n):
    return n * n

def count(total):
    for _ in range(1000):
        with total.get_lock():
            total.value += 1

async def talk():
    child = await asyncio.create_subprocess_exec("tr", "a-z", "A-Z", stdin=-1, stdout=-1)
    return await child.communicate(b"asyncio")

if __name__ == "__main__":
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        print(sum(threads.map(square, range(1000))))
    print(subprocess.run(["sh", "-c", "cat; exit 4"], input=b"piped", capture_output=True))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(square, range(5)))
    total = multiprocessing.Value("i", 0)
    workers = [multiprocessing.Process(target=count, args=(total,)) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    print(total.value)
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        writer, reader = (sqlite3.connect(folder + "/db") for _ in range(2))
        print(writer.execute("pragma journal_mode=wal").fetchone())
        with writer:
            writer.execute("create table t (n)")
            writer.executemany("insert into t values (?)", [(n,) for n in range(5000)])
        print(reader.execute("select count(*), sum(n) from t").fetchone())
    print(asyncio.run(talk()))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("alarm"))
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    threading.Event().wait()
"""

NODE_SCRIPT = r"""
const fs = require("fs"), {execSync, spawn} = require("child_process"), {Worker} = require("worker_threads");
(async () => {
  await fs.promises.writeFile("data", require("zlib").gzipSync("x".repeat(100000)));
  console.log(require("crypto").createHash("sha1").update(fs.readFileSync("data")).digest("hex"));
  console.log(execSync("echo child").toString());
  await new Promise(done => spawn("sleep", ["0"]).on("exit", done));
  const worker = new Worker("require('worker_threads').parentPort.postMessage(6 * 7)", {eval: true});
  console.log(await new Promise(done => worker.on("message", done)));
  const server = require("http").createServer((request, response) => response.end("served"));
  await new Promise(done => server.listen(0, "127.0.0.1", done));
  require("http").get(`http://127.0.0.1:${server.address().port}`, {agent: false}, response => {
    response.on("data", data => console.log(data.toString())).on("end", () => server.close());
  });
})();
"""

PERL_SCRIPT = r"""
use POSIX; use File::Temp 'tempfile'; $| = 1;
pipe(my $from, my $to);
if (!fork) { print $to "from the child\n"; exit 5 }
close $to; print <$from>; wait; print $? >> 8, "\n";
my ($file, $name) = tempfile(UNLINK => 1); print $file "x" x 5000; close $file; print -s $name, "\n";
print `echo backticks`, POSIX::strftime("%Y\n", gmtime 0);
local $SIG{ALRM} = sub { print "alarm\n"; exit }; alarm 1; sleep 30;
"""

HELLO = '#include <stdio.h>\nint main(int argc, char **argv) { printf("hello %s\\n", argv[argc - 1]); }\n'


@in_every_jail
def test_bash(box: Box) -> None:
    box.same_as_native("bash", "-c", "diff <(seq 3) <(seq 4); coproc true; wait; " + SHELL_SCRIPT,
                       "bash", "scratch", status=7)


def test_dash(box: Box) -> None:
    box.same_as_native("dash", "-c", SHELL_SCRIPT, "dash", "scratch", status=7)


@in_every_jail
def test_file_tools(box: Box) -> None:
    for number in range(30):
        box.write(f"tree/dir{number % 4}/file{number}.txt", f"line {number}\n" * number * 50)
    box.same_as_native("sh", "-ec", r"""
        ln -s dir0 tree/link; ln tree/dir1/file1.txt tree/hard; chmod 600 tree/hard; mv tree/dir2 tree/moved
        find tree -exec touch -h -d 2020-02-02 {} +
        tar --sort=name --numeric-owner -cf - tree | gzip -n >tree.tgz; sha256sum tree.tgz
        mkdir out; tar -xzf tree.tgz -C out; diff -r tree out/tree; cp -a out copy; rm -r out
        find copy -type f -printf '%p %s %m %n %TY\n' -o -printf '%p %y %l\n' | sort
        grep -rlE 'line (7|28)$' copy | sort | xargs sed -i s/line/row/; grep -rc row copy | sort
        dd if=/dev/zero of=sparse bs=1k seek=1000 count=1 status=none; truncate -s +5 sparse; stat -c %s sparse
        seq 100000 | sort -rn -S 100k | tail -n 2; split -n 3 tree.tgz part; cat part* | cmp - tree.tgz
        ls copy/tree; readlink -f copy/tree/link; id -u; pwd; timeout 0.1 sleep 10 || echo $?
    """)


@in_every_jail
def test_python(box: Box) -> None:
    box.same_as_native("python3", box.write("script.py", PYTHON_SCRIPT), ".", status=1)


def test_python_on_a_writable_grant(box: Box) -> None:
    box.same_as_native("python3", box.write("script.py", PYTHON_SCRIPT), ".", status=1, grants=["--rw", "."])


@in_every_jail
def test_make_and_gcc(box: Box) -> None:
    for number in range(6):
        box.write(f"part{number}.c", f"int part{number}(void) {{ return {number}; }}\n")
    box.write("main.c", "int part5(void);\n" + HELLO.replace("; }", "; return part5(); }"))
    box.write("Makefile", "main: $(patsubst %.c,%.o,$(wildcard *.c))\n")
    box.same_as_native("sh", "-c", "make -s -j4 && make -q && ./main world", status=5)


@in_every_jail
def test_git(box: Box) -> None:
    box.need("git")
    box.write("src/a.txt", "one\n")
    box.same_as_native("sh", "-ec", """
        export GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_DATE='2020-02-02 00:00Z' GIT_COMMITTER_DATE='2020-02-02 00:00Z'
        git init -q -b main; git config user.name Test; git config user.email test@example.com
        git add .; git commit -m first; echo two >>src/a.txt; git mv src lib; git status --short
        git commit -am second; git gc -q; git fsck; git clone -q . clone; git -C clone log --stat
    """)


def test_node(box: Box) -> None:
    box.need("node")
    box.same_as_native("node", box.write("script.js", NODE_SCRIPT))


def test_perl(box: Box) -> None:
    box.need("perl")
    box.same_as_native("perl", "-e", PERL_SCRIPT)


@in_every_jail
def test_static_program_with_nothing_else(box: Box) -> None:
    box.native("cc", "-static", "-o", "hello", box.write("hello.c", HELLO)).expect()
    box.run("--bare", "--ro", "hello:/hello", "/hello", "world").expect("hello world\n")


@heavy
def test_the_project_builds_itself(box: Box) -> None:
    box.need("meson", "ninja")
    shutil.copytree(ROOT, box.work / "sentry", ignore=shutil.ignore_patterns("build*", ".*"))
    box.run("--rw", ".", "-w", "sentry", "sh", "-ec", "meson setup build; ninja -C build", timeout=900).expect()
    box.native("sentry/build/sentry-run", "echo", "grandchild").expect("grandchild\n")
