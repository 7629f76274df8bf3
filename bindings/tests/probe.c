// A Python extension with a loop of known length, and the emptiest context manager that C can write.

#include <Python.h>
#include <asm/prctl.h>
#include <sys/syscall.h>

#include "spin.h"

static PyTypeObject *empty_type;

static PyObject *enter(PyObject *self, PyObject *unused) { return Py_NewRef(self); }

static PyObject *leave(PyObject *self, PyObject *const *arguments, Py_ssize_t count) { Py_RETURN_NONE; }

static PyObject *empty(PyObject *module, PyObject *name) { return PyType_GenericAlloc(empty_type, 0); }

static PyObject *spin(PyObject *module, PyObject *unused) {
    SPIN();
    Py_RETURN_NONE;
}

// Chooses set 1 of rates.txt for this thread.
static PyObject *use_realistic_rates(PyObject *module, PyObject *unused) {
    return syscall(SYS_arch_prctl, ARCH_SET_GS, 1) ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

PyMODINIT_FUNC PyInit_probe(void) {
    static PyMethodDef methods[] = {
        {"__enter__", enter, METH_NOARGS}, {"__exit__", (PyCFunction)(void *)leave, METH_FASTCALL}, {NULL}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};
    static PyType_Spec type = {"probe.Empty", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
    static PyMethodDef functions[] = {{"empty", empty, METH_O},
                                      {"spin", spin, METH_NOARGS},
                                      {"use_realistic_rates", use_realistic_rates, METH_NOARGS},
                                      {NULL}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "probe", NULL, -1, functions};
    empty_type = (PyTypeObject *)PyType_FromSpec(&type);
    return PyModule_Create(&module);
}
