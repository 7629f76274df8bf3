// The native methods of rawpmc.Native. Each is one call of librawpmc.
//
// Text crosses as UTF-8 bytes, since JNI's own strings have another encoding. Java has checked the handles,
// and has ended each text with a NUL.
//
// Only the library's own cost is subtracted from a region. That of Java's calls falls several times over when
// the JIT compiler gets to them, so a figure that was measured earlier would take away the program's work.

#include "rawpmc_Native.h"

#include <rawpmc.h>
#include <rawpmc/markers.h>
#include <string.h>

#define METHOD(name, ...) Java_rawpmc_Native_##name(JNIEnv *env, jclass class, __VA_ARGS__)
#define METRICS(handle) ((rawpmc_metrics *)(intptr_t)(handle))

typedef char Text[rawpmc_Native_LONGEST_TEXT + 1];

static const char *text_of(JNIEnv *env, jbyteArray bytes, Text text) {
    if (!bytes)
        return NULL;
    (*env)->GetByteArrayRegion(env, bytes, 0, (*env)->GetArrayLength(env, bytes), (jbyte *)text);
    return text;
}

static jbyteArray bytes_of(JNIEnv *env, const char *text) {
    const jsize length = (jsize)strlen(text);
    const jbyteArray bytes = (*env)->NewByteArray(env, length);
    if (bytes)
        (*env)->SetByteArrayRegion(env, bytes, 0, length, (const jbyte *)text);
    return bytes;
}

// Throws the exception for the library's last failure, unless Java has thrown one already.
static bool succeeded(JNIEnv *env, jclass class, rawpmc_status status) {
    if (status == RAWPMC_OK || (*env)->ExceptionCheck(env))
        return status == RAWPMC_OK;
    const jmethodID fail = (*env)->GetStaticMethodID(env, class, "fail", "(I[B[B)V");
    const jbyteArray code = fail ? bytes_of(env, rawpmc_error_code()) : NULL;
    const jbyteArray message = code ? bytes_of(env, rawpmc_error_message()) : NULL;
    if (message)
        (*env)->CallStaticVoidMethod(env, class, fail, (jint)status, code, message);
    return false;
}

// ---- Named regions. The name is copied after the pause, where nothing is counted.

JNIEXPORT void METHOD(enter, jbyteArray name, jboolean is_process_wide) {
    if (!name)
        return;
    rawpmc_pause *paused = rawpmc_region_pause();
    Text text;
    text_of(env, name, text);
    if (is_process_wide)
        rawpmc_process_region_enter(paused, rawpmc_empty_named_regions, text);
    else
        rawpmc_region_enter(paused, rawpmc_empty_named_regions, text, SIZE_MAX);
}

JNIEXPORT void METHOD(leave, jbyteArray name) {
    if (!name)
        return;
    rawpmc_pause *paused = rawpmc_region_pause();
    Text text;
    succeeded(env, class, rawpmc_region_leave(paused, text_of(env, name, text), SIZE_MAX));
}

JNIEXPORT void Java_rawpmc_Native_cutShort(JNIEnv *env, jclass class) {
    rawpmc_region_cut_short(rawpmc_region_pause());
}

JNIEXPORT void METHOD(configure, jbyteArray events, jboolean energy) {
    Text text;
    const rawpmc_options options = {.events = text_of(env, events, text),
                                    .flags = energy ? RAWPMC_ENERGY : 0};
    succeeded(env, class, rawpmc_regions_configure(&options, NULL, 0));
}

JNIEXPORT jbyteArray METHOD(report, jint format) {
    rawpmc_report *report;
    if (!succeeded(env, class, rawpmc_regions_report(&report)))
        return NULL;
    const char *text = rawpmc_report_text(report, (rawpmc_format)format);
    const jbyteArray bytes =
        succeeded(env, class, text ? RAWPMC_OK : RAWPMC_INTERNAL_ERROR) ? bytes_of(env, text) : NULL;
    rawpmc_report_free(report);
    return bytes;
}

JNIEXPORT void METHOD(save, jbyteArray path) {
    Text text;
    rawpmc_report *report;
    if (succeeded(env, class, rawpmc_regions_report(&report)))
        succeeded(env, class, rawpmc_report_save(report, text_of(env, path, text)));
    rawpmc_report_free(report);
}

JNIEXPORT void Java_rawpmc_Native_reset(JNIEnv *env, jclass class) { rawpmc_regions_reset(); }

// ---- One region at a time

JNIEXPORT jlong METHOD(open, jbyteArray events, jboolean with_kernel, jboolean energy, jboolean is_lenient) {
    Text text;
    const rawpmc_options options = {
        .events = text_of(env, events, text),
        .ring = with_kernel ? RAWPMC_RING_ALL : RAWPMC_RING_DEFAULT,
        .flags = (energy ? RAWPMC_ENERGY : 0) | (is_lenient ? RAWPMC_LENIENT : 0),
    };
    rawpmc_metrics *metrics;
    succeeded(env, class, rawpmc_metrics_open(&metrics, &options));
    return (intptr_t)metrics;
}

JNIEXPORT void METHOD(close, jlong handle) { rawpmc_metrics_close(METRICS(handle)); }

JNIEXPORT void METHOD(start, jlong handle) { rawpmc_metrics_start(METRICS(handle)); }

JNIEXPORT void METHOD(end, jlong handle) { rawpmc_metrics_end(METRICS(handle)); }

// It gives -1 for an absent count.
JNIEXPORT jlong METHOD(get, jlong handle, jbyteArray name) {
    Text text;
    uint64_t count;
    const rawpmc_status status = rawpmc_metrics_get(METRICS(handle), text_of(env, name, text), &count);
    return status != RAWPMC_ABSENT && succeeded(env, class, status) ? (jlong)count : -1;
}

// It gives NaN for absent energy.
JNIEXPORT jdouble METHOD(joules, jlong handle, jbyteArray domain) {
    Text text;
    double joules;
    const rawpmc_status status = rawpmc_metrics_joules(METRICS(handle), text_of(env, domain, text), &joules);
    if (status != RAWPMC_ABSENT)
        succeeded(env, class, status);
    return joules;
}

JNIEXPORT jbyteArray METHOD(energyCaveat, jlong handle, jbyteArray domain) {
    Text text;
    return bytes_of(env, rawpmc_metrics_energy_caveat(METRICS(handle), text_of(env, domain, text)));
}

JNIEXPORT jint METHOD(verdict, jlong handle) { return rawpmc_metrics_verdict(METRICS(handle)); }

JNIEXPORT jbyteArray METHOD(reason, jlong handle) {
    return bytes_of(env, rawpmc_metrics_reason(METRICS(handle)));
}

JNIEXPORT jboolean METHOD(hasCounters, jlong handle) {
    return rawpmc_metrics_backend(METRICS(handle)) != RAWPMC_BACKEND_CLOCK;
}

JNIEXPORT jbyteArray Java_rawpmc_Native_lastMessage(JNIEnv *env, jclass class) {
    return bytes_of(env, rawpmc_error_message());
}
