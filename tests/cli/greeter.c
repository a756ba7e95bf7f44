/* The plugin project that the tests of `toolbay dev` edit. */
#include <stdio.h>
#include <string.h>

#include "toolbay.h"

#define GREETING "Hello"

static const char manifest[] =
    "{\"tools\": ["
    "{\"name\": \"greet\", \"description\": \"Greets.\", \"parameters\": {\"type\": \"object\","
    " \"properties\": {\"mood\": {\"enum\": [\"warm\", \"curt\"], \"description\": \"How.\"}}}},"
    "{\"name\": \"echo\", \"description\": \"Echoes.\", \"parameters\": {\"type\": \"object\"}}"
    "]}";

static const toolbay_host *host;

static void reply(uint64_t call, uint32_t kind, const char *text) {
    host->send(host, call, kind, (toolbay_str){text, strlen(text)});
}

static void *start(const toolbay_host *given, toolbay_str config, toolbay_str context) {
    (void)context;
    host = given;
    reply(0, TOOLBAY_LOG_DEBUG, config.ptr);
    reply(0, TOOLBAY_MANIFEST, manifest);
    return NULL;
}

static void answer(void *state, uint64_t call, toolbay_str tool, toolbay_str args,
                   toolbay_str context) {
    (void)state;
    (void)context;
    printf("printed by %s\n", tool.ptr);
    fflush(stdout);
    reply(call, TOOLBAY_TEXT, strcmp(tool.ptr, "greet") == 0 ? GREETING : args.ptr);
}

const char toolbay_plugin_id[] = "greeter@1.0.0";

const toolbay_plugin *toolbay_plugin_v1(void) {
    static const toolbay_plugin plugin = {.start = start, .call = answer};
    return &plugin;
}
