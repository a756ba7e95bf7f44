package main

// The part that Go cannot write: constant data, and a call through a function pointer. cgo allows
// no definitions in a file that exports functions, so it stands apart.

/*
#include "toolbay.h"

void *start(const toolbay_host *host, toolbay_str config, toolbay_str context);
void call(void *state, uint64_t id, toolbay_str tool, toolbay_str args, toolbay_str context);

void reply(const toolbay_host *host, uint64_t call, uint32_t kind, _GoString_ text) {
    host->send(host, call, kind, (toolbay_str){_GoStringPtr(text), _GoStringLen(text)});
}

const char toolbay_plugin_id[] = "words@1.0.0";

const toolbay_plugin *toolbay_plugin_v1(void) {
    static const toolbay_plugin plugin = {.start = start, .call = call};
    return &plugin;
}
*/
import "C"
