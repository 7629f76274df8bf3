// The native methods of fr.davidson.tlpc.sensor.Measurement. Each is one call of librawpmc.

#include "fr_davidson_tlpc_sensor_Measurement.h"

#include <rawpmc/tlpc.h>

#define METHOD(name) Java_fr_davidson_tlpc_sensor_Measurement_##name
#define REGION(handle) ((rawpmc_tlpc_region *)(intptr_t)(handle))

JNIEXPORT jlong METHOD(open)(JNIEnv *env, jclass class) { return (intptr_t)rawpmc_tlpc_start(); }

JNIEXPORT jlongArray METHOD(read)(JNIEnv *env, jclass class, jlong handle) {
    uint64_t figures[RAWPMC_TLPC_FIGURES];
    rawpmc_tlpc_read(REGION(handle), figures);
    const jlongArray array = (*env)->NewLongArray(env, RAWPMC_TLPC_FIGURES);
    if (array)
        (*env)->SetLongArrayRegion(env, array, 0, RAWPMC_TLPC_FIGURES, (const jlong *)figures);
    return array;
}

JNIEXPORT void METHOD(close)(JNIEnv *env, jclass class, jlong handle) { rawpmc_tlpc_close(REGION(handle)); }
