/* Formatting of error messages. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void nes_error_set(nes_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void nes_error_set_system(nes_error *error, const char *format, ...)
{
    const char *cause = strerror(errno);
    nes_error what;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what.message, sizeof what.message, format, arguments);
    va_end(arguments);
    nes_error_set(error, "%s: %s", what.message, cause);
}
