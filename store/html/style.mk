# The style sheet is compiled into the program.
$(BUILD)/store/html/page.o: store/html/page.css
