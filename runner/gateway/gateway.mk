LDLIBS += -lhttp_parser
