# Real jobs for the tests that compare recordings. Each function prepares the workspace, and
# leaves the command in JOB.
# shellcheck disable=SC2034,SC2016 # JOB is for the tests, and expands its own variables

job_demo() {
    cp -r "$ROOT/docs/examples/reconcile/." .
    JOB=(python3 reconcile.py)
}

job_build() {
    for i in 1 2 3 4; do
        printf '#include <stdio.h>\nint f%d(void) { return puts("%d"); }\n' $i $i >"unit$i.c"
    done
    echo 'int f1(void), f4(void); int main(void) { return f1() < 0 || f4() < 0; }' >main.c
    printf 'app: main.o unit1.o unit2.o unit3.o unit4.o\n\t$(CC) -o $@ $^\n' >Makefile
    JOB=(sh -c 'make -s -j2 && ./app')
}

job_git() {
    git init -q -b main .
    git config user.name test
    git config user.email test@example.invalid
    git config maintenance.auto false
    git config core.trustctime false
    mkdir src
    echo one >src/a
    echo two >b
    # git reads a file again if it is as new as the index, or its ctime is in another second.
    touch -d 2020-01-01 src/a b
    JOB=(env GIT_CONFIG_GLOBAL=/dev/null 'GIT_AUTHOR_DATE=@1700000000 +0000' 'GIT_COMMITTER_DATE=@1700000000 +0000'
        sh -c 'git add -A && git commit -qm first && git mv b c && git commit -qm second && git log --oneline')
}

job_node() {
    cat >job.js <<'EOF'
const fs = require("fs/promises"), http = require("http"), { execFileSync } = require("child_process");
const server = http.createServer((request, reply) => reply.end("pong"));
server.listen(7010, "127.0.0.1", () => http.get("http://127.0.0.1:7010/", { agent: false }, reply =>
  reply.on("data", async text => {
    await fs.mkdir("out");
    await fs.writeFile("out/reply.tmp", text);
    await fs.rename("out/reply.tmp", "out/reply");
    console.log(execFileSync("/bin/cat", ["out/reply"]).toString());
    server.close();
  })));
EOF
    JOB=(env UV_USE_IO_URING=0 node job.js)
}

job_bash() {
    printf '%s\n' 'mkdir d; cd d' 'seq 5 | sort -r >list' 'ln -s list link; cp -p list copy' \
        'sed -i s/5/five/ copy; cat copy link' 'rm list absent' 'exit 0' >typed
    JOB=(sh -c 'HISTFILE= PS1= bash --norc -i <typed 2>/dev/null')
}
