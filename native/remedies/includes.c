#include "includes.h"

#include <stdlib.h>
#include <string.h>

/* What follows `word`, or NULL if the text does not start with it. */
static const char *after(const char *text, const char *word) {
    return *text == *word && !strncmp(text, word, strlen(word)) ? text + strlen(word) : NULL;
}

static const char *after_line_join(const char *text) {
    const char *rest = *text == '\\' ? text + 1 : after(text, "?\?/");
    return rest ? after(rest + strspn(rest, " \t\r"), "\n") : NULL;
}

static char *with_lines_joined(const char *source) {
    char *joined = calloc(1, strlen(source) + 1);
    for (char *end = joined; joined && *source;) {
        const char *rest = after_line_join(source);
        if (rest)
            source = rest;
        else
            *end++ = *source++;
    }
    return joined;
}

/* A directive's sign has three spellings. */
static const char *after_sign(const char *text) {
    return *text == '#' ? text + 1 : *text == '%' ? after(text, "%:") : after(text, "?\?=");
}

static bool names_a_file(const char *directive) {
    directive += strspn(directive, " \t\f\v");
    return after(directive, "include") || after(directive, "import") || after(directive, "embed") ||
           after(directive, "/*");
}

bool may_include_files(const char *source, const char *options) {
    char *text = with_lines_joined(source);
    bool may = !text || strstr(text, "__has_include") || strstr(options, "-include") ||
               strstr(options, "-imacros");
    for (const char *each = text; !may && *each; each++)
        may = after_sign(each) && names_a_file(after_sign(each));
    free(text);
    return may;
}
