// Takes frozen arguments apart (kgen/runtime/core/frozen.py), so that their calls stay out of Python too.
#pragma once
#include "native/recipe.h"

namespace {
namespace frozen {

// The items of the tuple that `learn` is given: the class, and the names of two of its slots.
enum Item { type, array, packed_facts };

PyObject* known = nullptr;

PyObject* learn(PyObject*, PyObject* items) {
    if (!known) known = Py_NewRef(items);
    Py_RETURN_NONE;
}

// Borrowed: a frozen array never changes, and the caller's arguments keep it alive.
PyObject* slot(PyObject* object, Item name) {
    PyObject* const value = PyObject_GetAttr(object, PyTuple_GET_ITEM(known, name));
    if (value) Py_DECREF(value);
    else PyErr_Clear();
    return value;
}

// A call's arguments, with the private arrays in place of frozen ones.
struct Arrays {
    PyObject* const* objects;
    PyObject* unwrapped[max_arguments];
    const kg::Facts* facts[max_arguments];

    explicit Arrays(PyObject* const* passed) : objects(passed) {}

    // Whether any was frozen.
    bool take(Py_ssize_t count) {
        bool found = false;
        for (Py_ssize_t index = 0; index < count; ++index) {
            unwrapped[index] = objects[index], facts[index] = nullptr;
            if (reinterpret_cast<PyObject*>(Py_TYPE(objects[index])) != PyTuple_GET_ITEM(known, type)) continue;
            PyObject* const packed = slot(objects[index], packed_facts);
            if (!packed || !(unwrapped[index] = slot(objects[index], array))) return false;
            facts[index] = reinterpret_cast<const kg::Facts*>(PyBytes_AS_STRING(packed));
            found = true;
        }
        if (found) objects = unwrapped;
        return found;
    }
};

}  // namespace frozen
}  // namespace
