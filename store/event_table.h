/* Every event kind and field, listed once. The numbers are stored on tapes: never reuse one. */
#pragma once

/* X(number, TAG, name); the comment lists the fields that the kind may carry. */
#define EVENT_KINDS(X) \
    X(1, PROCESS_START, "process.start")       /* ppid parent */ \
    X(2, PROCESS_EXEC, "process.exec")         /* path argv cwd interpreter CONTENT original */ \
    X(3, PROCESS_EXIT, "process.exit")         /* exit_code|signal cpu_us peak_memory_bytes IO */ \
    X(4, PROCESS_SIGNAL, "process.signal")     /* target signal */ \
    X(5, PROCESS_REDIRECT, "process.redirect") /* fd, then path or pipe, writable */ \
    X(6, PROCESS_CRASH, "process.crash")       /* signal address frames */ \
    X(7, PIPE_CREATE, "pipe.create")           /* pipe */ \
    X(8, PROGRAM_INFO, "program.info")         /* path sha256 build_id interpreter written */ \
    X(10, FILE_READ, "file.read")              /* path CONTENT mode mtime_ns original */ \
    X(11, FILE_CREATE, "file.create")          /* path mode unlinked */ \
    X(12, FILE_WRITE, "file.write")     /* path CONTENT mode mtime_ns writers amended unlinked */ \
    X(13, FILE_DELETE, "file.delete")   /* path */ \
    X(14, FILE_RENAME, "file.rename")   /* path to swap */ \
    X(15, FILE_LINK, "file.link")       /* path (existing) to (new name) unlinked */ \
    X(16, FILE_SYMLINK, "file.symlink") /* path (the link) to (its text) */ \
    X(17, FILE_ATTR, "file.attr")       /* path, and mode|uid gid|mtime_ns|xattr|size */ \
    X(18, FILE_ORIGINAL, "file.original")     /* path mode mtime_ns inode, and CONTENT or to */ \
    X(19, DIR_CREATE, "dir.create")           /* path mode */ \
    X(20, DIR_DELETE, "dir.delete")           /* path */ \
    X(30, NET_DNS, "net.dns")                 /* host type address verdict rule reason */ \
    X(31, NET_CONNECT, "net.connect")         /* PEER connection */ \
    X(32, NET_DATAGRAM, "net.datagram")       /* PEER size */ \
    X(33, NET_LISTEN, "net.listen")           /* address port protocol verdict */ \
    X(34, NET_CLOSE, "net.close")             /* PEER connection bytes_sent bytes_received */ \
    X(35, NET_HTTP, "net.http")               /* PEER connection exchange method url status */ \
    X(36, NET_CONTENT, "net.content")         /* connection exchange part CONTENT */ \
    X(37, SECRET_USE, "secret.use")           /* name host connection exchange */ \
    X(40, IO_STDIN, "io.stdin")               /* CONTENT; a size of 0 is the end of input */ \
    X(41, IO_STDOUT, "io.stdout")             /* CONTENT */ \
    X(42, IO_STDERR, "io.stderr")             /* CONTENT */ \
    X(43, IO_RESIZE, "io.resize")             /* columns rows */ \
    X(50, SYSCALL_DENIED, "syscall.denied")   /* syscall args */ \
    X(51, LIMIT_HIT, "limit.hit")             /* limit value */ \
    X(52, PACKAGE_INSTALL, "package.install") /* manager name version path inferred */ \
    X(53, USAGE, "usage")                     /* cpu_us anon_bytes cache_bytes IO processes ... */ \
    X(54, RECORD_GAP, "record.gap")           /* reason count path */ \
    X(55, REPLAY_INPUTS, "replay.inputs") /* CONTENT: clock readings, random bytes and the like */

/*
 * CONTENT is size, sha256 and kept; IO is read_bytes and write_bytes; PEER is host, address, port,
 * protocol, verdict, rule and reason. An event refers to stored content exactly when it has `kept`.
 *
 * X(number, TAG, name, TYPE)
 */
#define EVENT_FIELDS(X) \
    X(1, PATH, "path", TEXT) \
    X(2, TO, "to", TEXT) \
    X(3, SIZE, "size", INT) \
    X(4, SHA256, "sha256", HASH) \
    X(5, KEPT, "kept", INT) /* enum content_keep */ \
    X(6, MODE, "mode", INT) /* st_mode, with the type bits */ \
    X(7, MTIME_NS, "mtime_ns", INT) \
    X(8, ORIGINAL, "original", BOOL) /* the file is as it was before the run */ \
    X(9, UNLINKED, "unlinked", BOOL) /* the file has no name now; path is a label */ \
    X(10, SWAP, "swap", BOOL) \
    X(11, WRITERS, "writers", INTS) /* all processes that wrote this version, if several */ \
    X(12, UID, "uid", INT) \
    X(13, GID, "gid", INT) \
    X(14, XATTR, "xattr", TEXT) \
    X(15, PPID, "ppid", INT) \
    X(16, PARENT, "parent", INT) /* the parent's `process`; 0 for the first */ \
    X(17, ARGV, "argv", TEXTS) \
    X(18, CWD, "cwd", TEXT) \
    X(19, INTERPRETER, "interpreter", TEXT) \
    X(20, EXIT_CODE, "exit_code", INT) \
    X(21, SIGNAL, "signal", INT) \
    X(22, TARGET, "target", INT) \
    X(23, FD, "fd", INT) \
    X(24, PIPE, "pipe", INT) /* numbered from 1 within the run */ \
    X(25, WRITABLE, "writable", BOOL) \
    X(26, FRAMES, "frames", TEXTS) \
    X(27, BUILD_ID, "build_id", TEXT) \
    X(28, WRITTEN, "written", BOOL) /* the run itself wrote this program */ \
    X(29, CPU_US, "cpu_us", INT) \
    X(30, PEAK_MEMORY_BYTES, "peak_memory_bytes", INT) \
    X(31, ANON_BYTES, "anon_bytes", INT) \
    X(32, CACHE_BYTES, "cache_bytes", INT) \
    X(33, READ_BYTES, "read_bytes", INT) \
    X(34, WRITE_BYTES, "write_bytes", INT) \
    X(35, DISK_BYTES, "disk_bytes", INT) \
    X(36, PROCESSES, "processes", INT) \
    X(37, HOST, "host", TEXT) \
    X(38, ADDRESS, "address", TEXT) \
    X(39, PORT, "port", INT) \
    X(40, PROTOCOL, "protocol", TEXT) /* tcp, udp, unix */ \
    X(41, VERDICT, "verdict", TEXT)   /* allowed, denied, local */ \
    X(42, RULE, "rule", TEXT) \
    X(43, TYPE, "type", TEXT) \
    X(44, CONNECTION, "connection", INT) \
    X(45, EXCHANGE, "exchange", INT) \
    X(46, BYTES_SENT, "bytes_sent", INT) \
    X(47, BYTES_RECEIVED, "bytes_received", INT) \
    X(48, METHOD, "method", TEXT) \
    X(49, URL, "url", TEXT) \
    X(50, STATUS, "status", INT) \
    X(51, PART, "part", TEXT) /* request_head, request_body, response_head, response_body */ \
    X(52, COLUMNS, "columns", INT) \
    X(53, ROWS, "rows", INT) \
    X(54, SYSCALL, "syscall", TEXT) \
    X(55, ARGS, "args", INTS) \
    X(56, LIMIT, "limit", TEXT) \
    X(57, VALUE, "value", INT) \
    X(58, MANAGER, "manager", TEXT) \
    X(59, NAME, "name", TEXT) \
    X(60, VERSION, "version", TEXT) \
    X(61, INFERRED, "inferred", BOOL) \
    X(62, REASON, "reason", TEXT) \
    X(63, COUNT, "count", INT) \
    X(64, REDACTED, "redacted", BOOL) /* a declared secret was replaced in it or its content */ \
    X(65, AMENDED, "amended", BOOL)   /* this version was built on the one before */ \
    X(66, INODE, "inode", INT)        /* the same for all hard links of one original */
