#!/usr/bin/env bats
# sensors: both
# Jobs in an image, as a user and as root, and image commit.
# shellcheck disable=SC2016 # quoted scripts are for the job

load common
load image

as_root() {
    record --image "${IMAGE:-tiny}" --user root "$@"
}

@test "a job sees the image and the workspace, and nothing of the host's system or settings" {
    tiny_image
    export HOME=$BATS_TEST_TMPDIR/home
    mkdir -p "$HOME" ../tools/bin ../data
    git config --global user.name Someone
    echo input >file
    echo shown >../data/file
    PATH=$BATS_TEST_TMPDIR/tools/bin:$PATH JAVA_HOME=/opt/java run -0 record --image tiny --read ../data -- sh -c '
        cat /etc/os-release file ../data/file; ls /usr ..; ls -A ~; echo "$PATH $JAVA_HOME"
        [ "$HOME" = "/home/$(id -un)" ] && grep -c daemon /etc/passwd
        echo a >~/a && echo b >/tmp/b && echo c >made
        touch /etc/x 2>&1'" || true"
    same "$output" "tiny
input
shown
..:
data
work

/usr:
bin
/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin 
1
touch: /etc/x: Read-only file system"
    [[ ! -e made ]]
    no_gap
}

@test "what the image has in HOME and /tmp is the job's to change, and the image stays as it was" {
    local user=sandtape
    ((EUID == 0)) || user=$(record -- id -un)
    busybox_root ../tiny
    mkdir -p "../tiny/home/$user"
    echo home >"../tiny/home/$user/file"
    echo tmp >../tiny/tmp/file
    tiny_image
    for _ in 1 2; do
        run -0 record --image tiny -- sh -ec 'for f in ~/file /tmp/file; do echo more >>$f; cat $f; done'
        same "$output" $'home\nmore\ntmp\nmore'
    done
    no_gap
}

@test "an image's links lead no mount and no write out of it" {
    local outside=$BATS_TEST_TMPDIR/outside name
    mkdir "$outside"
    echo private >"$outside/file"
    busybox_root ../tiny
    rm -r ../tiny/{etc,var,root}
    for name in etc var root home dev proc sys; do
        ln -s "$outside" "../tiny/$name"
    done
    ln -s "../../../../../../../../..$outside" ../tiny/run
    tiny_image
    for name in self root; do
        run -0 record --image tiny --user "$name" -- sh -c '
            cat /etc/file /var/file /run/file /root/file /home/file /dev/file /sys/file 2>/dev/null
            echo 1 >/run/one; echo 2 >~/two; cat /run/one ~/two /etc/hostname'
        same "$output" $'1\n2\nsandtape'
        no_gap
    done
    same "$(ls -A "$outside")" file
}

@test "root changes the whole image, on the record, and holds few capabilities" {
    tiny_image
    run -0 as_root -- sh -ec '
        id -un; echo "$HOME"; grep -e CapEff -e CapBnd -e NoNewPrivs /proc/self/status
        echo new >/etc/os-release; mkdir /opt; echo top >/top; mv /var/lib /opt/lib; rm /bin/su
        chown 7:7 /top
        for f in /dev/x /sys/x /proc/sys/kernel/hostname; do (echo x >$f) 2>/dev/null && echo wrote $f; done
        busybox mount -t tmpfs x /opt 2>/dev/null || busybox mknod /disk b 8 0 2>/dev/null || echo refused'
    same "$output" $'root\n/root\nCapEff:\t00000000000000fb\nCapBnd:\t00000000000000fb\nNoNewPrivs:\t1\nrefused'
    no_gap
    same "$(sandtape cat last /top)" top
    contains "$(events 'select(.kind == "file.delete") | .path')" /usr/bin/su
    same "$(record --image tiny -- cat /etc/os-release)" tiny
}

@test "root inside is nobody on the host, has the image's users, and cannot hide from the recorder" {
    needs_root "a range of IDs"
    busybox_root ../tiny
    echo secret >../tiny/etc/shadow
    chmod 600 ../tiny/etc/shadow
    chown 7:7 ../tiny/var/lib
    tiny_image
    run -0 as_root -- sh -c 'cat /proc/self/uid_map; stat -c %U /var/lib; ls /proc/1 2>/dev/null
        su daemon -c "id -un; echo x >/var/lib/mine; cat /etc/shadow" 2>&1; true'
    same "$(xargs -d '\n' <<<"$output" | tr -s ' ')" \
        " 0 1900000000 1 1 1900000001 65535 daemon daemon cat: can't open '/etc/shadow': Permission denied"
    same "$(sandtape cat last /var/lib/mine)" x
    no_gap
    sandtape image commit last owned
    same "$(record --image owned -- stat -c %U:%G /var/lib/mine /var/lib /etc/shadow)" $'daemon:daemon\ndaemon:daemon\nroot:root'
    run -1 record --image owned -- cat /etc/shadow
}

@test "with one ID, a change of owner is answered as made, and the tape says that it was not" {
    ((EUID != 0)) || skip "root has a range of IDs"
    tiny_image
    run -0 as_root -- sh -ec 'touch /f; chown 0:0 /f; chown 7 /f; chown :7 /f; stat -c %u:%g /f'
    same "$output" 0:0
    same "$(events 'select(.kind == "syscall.denied") | .syscall' | grep -c chown)" 2
    contains "$(sandtape show last --json)" "only user"
}

@test "apply gives root's files to the user, without set-ID bits" {
    tiny_image
    echo old >edited
    as_root -- sh -ec 'echo new >>edited; echo x >made; mkdir folder; chown 7:7 edited made folder; chmod 4755 made; echo x >/etc/x'
    sandtape apply last --yes
    same "$(stat -c %u:%g edited made folder | uniq)" "$(id -u):$(id -g)"
    same "$(stat -c %a made) $(cat edited)" $'755 old\nnew'
}

@test "under sudo the image is the user's, and root inside is that user" {
    needs_root sudo
    busybox_root ../tiny
    chmod 4755 ../tiny/usr/bin/busybox
    echo secret >../tiny/etc/shadow
    chmod 600 ../tiny/etc/shadow
    chmod o+x "$BATS_RUN_TMPDIR"
    chown 4242:4242 "$BATS_TEST_TMPDIR" .
    export SUDO_UID=4242 SUDO_GID=4242
    tiny_image
    run -0 as_root -- sh -ec 'echo x >here; echo x >/etc/new; chown 7 /etc/new; stat -c %u /etc/new; grep -m1 . /proc/self/uid_map'
    same "$(xargs <<<"$output")" "7 0 4242 1"
    no_gap
    sandtape image commit last next
    same "$(record --image next -- cat /etc/new)" x
    same "$(find "$SANDTAPE_HOME" ! -user 4242 -o -type f -perm /6000)" ""
}

@test "a commit holds what the run left in the image, and nothing of its workspace or scratch" {
    busybox_root ../tiny
    mkdir -p ../tiny/opt/{moved/deep,gone}
    for name in moved/deep/file gone/file mode becomes_folder; do
        echo "$name" >"../tiny/opt/$name"
    done
    tiny_image
    local list='cd /; find opt root usr etc/os-release | sort | while read -r f; do
        if [ -d $f ]; then stat -c "%n %a" $f; elif [ -f $f -a ! -L $f ]; then stat -c "%n %a %h %s %Y" $f; else stat -c %N $f; fi; done'
    run -0 as_root -- sh -ec 'echo x >here; echo x >/tmp/x; echo more >>/etc/os-release; echo x >~/.profile
        cd /opt; mv moved new; rm -r gone becomes_folder; mkdir becomes_folder; chmod 700 mode
        echo tool >tool; chmod 755 tool; touch -d "2001-01-01 00:00" tool; ln tool twin; ln -s tool link; : >empty
        '"$list"
    local left=$output base citation
    base=$(fact tiny .digest) citation=$(sandtape show last --json | jq -r .citation)
    run -0 sandtape image commit last template
    contains "$output" "Committed template"
    same "$(fact template .digest)" "sha256:$(echo "$base $citation" | sha256sum | head -c 64)"
    sandtape image rm tiny
    same "$(IMAGE=template as_root -- sh -c "$list")" "$left"
    same "$(record --image template -- cat /opt/new/deep/file /opt/twin /etc/os-release)" $'moved/deep/file\ntool\ntiny\nmore'
    same "$(find "$SANDTAPE_HOME/images" -name here -o -name x -o -name hosts)" ""
}

@test "a commit of an ordinary job keeps its home" {
    tiny_image
    record --image tiny -- sh -c 'mkdir ~/.local; echo 1 >~/.local/tool'
    sandtape image commit last home
    same "$(record --image home -- sh -ec 'echo 2 >>~/.local/tool; cat ~/.local/tool')" $'1\n2'
}

@test "a commit is refused when the tape cannot vouch for all of it" {
    tiny_image
    record -- true
    run -1 sandtape image commit last new
    contains "$output" "not in an image"

    as_root --no-content /etc/key -- sh -c 'echo x >/etc/key'
    run -1 sandtape image commit last new
    contains "$output" /etc/key

    as_root -- sh -c 'echo x >/etc/x'
    cp "$(readlink -f "$SANDTAPE_HOME/last")" altered.tape
    chmod u+w altered.tape
    sqlite3 altered.tape "UPDATE run SET principal = 'other'"
    run -1 sandtape image commit ./altered.tape new
    contains "$output" "was altered"
    same "$(sandtape image ls --json | jq -r '.names[]')" tiny

    sandtape image rm tiny
    run -1 sandtape image commit last new
    contains "$output" 'there is no image "sha256:'
    same "$(ls "$SANDTAPE_HOME/images")" names
}

@test "a run in an image replays once the image is gone" {
    tiny_image
    record --image tiny -- sh -c 'cat /etc/os-release; echo $RANDOM >~/x' >/dev/null
    local plain
    plain=$(sandtape show last --json | jq -r .id)
    as_root -- sh -ec 'echo $RANDOM >>/etc/os-release; chown 7 /etc/os-release; cat /etc/os-release; rm /bin/su' >/dev/null
    sandtape image rm tiny
    sandtape replay last --user root
    sandtape replay "$plain"
}
