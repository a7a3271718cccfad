# Where Tutti is installed.
TUTTI ?= PREFIX
CFLAGS ?= -O2 -g -Wall -Wextra

mca_KIND_NAME.so: KIND.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -I"$(TUTTI)/include" -fPIC -shared -o $@ $^ \
	    -Wl,--defsym=tutti_component=tutti_KIND_root,--gc-sections,--no-undefined \
	    -Wl,--version-script="$(TUTTI)/share/tutti/component.map" \
	    "$(TUTTI)/lib/libtutti_component.a" $(LDFLAGS) $(LDLIBS) -pthread -ldl

.PHONY: check clean
check: mca_KIND_NAME.so
	"$(TUTTI)/bin/tutti" component check $<

clean:
	rm -f mca_KIND_NAME.so
