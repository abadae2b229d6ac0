app: static.o stamp1.o stamp2.o stamp3.o
	$(CC) -pthread -o $@ $^

stamp%.c:
	echo 'const char *stamp$* = __DATE__ __TIME__ "'$$(date +%N)'";' >$@
