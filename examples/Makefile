# Builds the C examples against an installed qbridge:  make -C examples
SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH := $(SOURCE)
PROGRAMS := depth_alarm email_worker place_order worker_pool

CFLAGS += -std=c11 -D_POSIX_C_SOURCE=200809L -O2 -Wall -Wextra $(shell pkg-config --cflags qbridge libpq)
LDLIBS += $(shell pkg-config --libs qbridge libpq)

all: $(PROGRAMS)
