// The native method of Counted.java.

#include "spin.h"

#include <jni.h>

JNIEXPORT void Java_Counted_spin(JNIEnv *env, jclass class) { SPIN(); }
