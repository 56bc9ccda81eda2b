// The one extension module behind every op's CPU entry point. It is compiled at first use, like the ops.
#undef _FORTIFY_SOURCE  // its `siglongjmp` refuses to go from one stack to another
#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/ndarrayobject.h>

#include "native/frozen.h"
#include "native/recipe.h"
#include "native/running.h"
#include "native/tensors.h"

namespace {

struct Run : Running {
    const Recipe* recipe;
    PyObject* const* objects;
    const kg::Facts* const* facts = nullptr;
    PyObject* results[max_arguments];
};

void release_capsule(PyObject* capsule) {
    memory_pool::release(PyCapsule_GetPointer(capsule, "kgen.result"), reinterpret_cast<i64>(PyCapsule_GetContext(capsule)));
}

PyObject* new_array(Run& run, PyArray_Descr* dtype, int ndim, const npy_intp* shape, i64 bytes, bool zeroed) {
    void* data = nullptr;
    if (bytes >= memory_pool::large) run.drop_gil();
    if (bytes >= memory_pool::worth_keeping && !(data = memory_pool::allocate(run, bytes, zeroed))) return nullptr;
    run.take_gil();
    Py_INCREF(dtype);
    PyObject* array = PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr);
    if (!data) {
        if (array && zeroed) memset(PyArray_DATA(as_array(array)), 0, bytes);
        return array;
    }
    PyObject* const owner = array ? PyCapsule_New(data, "kgen.result", release_capsule) : nullptr;
    if (owner) PyCapsule_SetContext(owner, reinterpret_cast<void*>(bytes));
    else memory_pool::release(data, bytes);
    if (!owner || PyArray_SetBaseObject(as_array(array), owner) < 0) Py_CLEAR(array);
    return array;
}

void* make_result(kg::Frame& frame, int index, const i64* extents, bool zeroed) {
    Run& run = static_cast<Run&>(frame);
    const Result& result = run.recipe->results()[index];
    npy_intp shape[NPY_MAXDIMS];
    int ndim = 0;
    u64 bytes = PyDataType_ELSIZE(result.dtype);
    for (i64 axis = 0; axis < result.axes; ++axis) {
        const Group& group = run.recipe->groups()[result.first_group + axis];
        bytes *= extents[axis];
        if (group.argument < 0) shape[ndim++] = extents[axis];
        else for (i64 i = 0; i < group.count; ++i) shape[ndim++] = PyArray_DIM(as_array(run.objects[group.argument]), group.first + i);
    }
    preemption::shielded(*run.caller, [&] {
        run.results[index] = new_array(run, result.dtype, ndim, shape, i64(bytes), zeroed);
        if (!run.results[index]) run.take_gil(), PyErr_Clear();
    });
    return run.results[index] ? PyArray_DATA(as_array(run.results[index])) : nullptr;
}

PyObject* gather_results(Run& run) {
    const i64 count = run.recipe->result_count;
    if (count == 0) Py_RETURN_NONE;
    if (count == 1) return run.results[0];
    PyObject* const tuple = run.recipe->tuple_type->tp_alloc(run.recipe->tuple_type, count);
    for (i64 index = 0; index < count; ++index) {
        if (tuple) PyTuple_SET_ITEM(tuple, index, run.results[index]);
        else Py_DECREF(run.results[index]);
    }
    return tuple;
}

// `run` comes with its three flags set.
KG_INLINE kg::Status follow(const Recipe& recipe, PyObject* const* objects, Run& run) {
    Bound bound;
    if (!bind(recipe, objects, run.facts, run.trusted, bound)) return kg::Status::declined;
    run.arguments = bound.arguments, run.make_result = make_result, run.recipe = &recipe, run.objects = objects;
    for (i64 index = 0; index < recipe.result_count; ++index) run.results[index] = nullptr;
    const kg::Status status = run_instance(recipe.instance, run);
    if (status != kg::Status::done)
        for (i64 index = 0; index < recipe.result_count; ++index) Py_XDECREF(run.results[index]);
    return status;
}

const Recipe& recipe_in(PyObject* bytes) { return *reinterpret_cast<const Recipe*>(PyBytes_AS_STRING(bytes)); }

__attribute__((noinline)) kg::Status follow_any(PyObject* recipes, PyObject* const* objects, Py_ssize_t count, Run& run) {
    run.trusted = run.thorough = run.deterministic = false;
    kg::Status status = kg::Status::declined;
    // Recipes are only ever added, so the one in use outlives a release of the GIL.
    for (Py_ssize_t index = PyList_GET_SIZE(recipes) - 1; status == kg::Status::declined && index >= 0; --index) {
        const Recipe& recipe = recipe_in(PyList_GET_ITEM(recipes, index));
        if (recipe.slot_count == count) status = follow(recipe, objects, run);
    }
    return status;
}

// An op's entry point, bound to (its recipes, the context variable that is set in special modes, the slow path,
// the slow path for a call that faulted, what raises for one that was interrupted or has written to an argument).
PyObject* enter(PyObject* self, PyObject* const* objects, Py_ssize_t count) {
    PyObject *const recipes = PyTuple_GET_ITEM(self, 0), *mode;
    if (PyContextVar_Get(PyTuple_GET_ITEM(self, 1), nullptr, &mode) < 0) return nullptr;
    const bool is_ordinary = !mode && thread_pool::wanted_threads;
    Py_XDECREF(mode);
    const DefaultFloatMode float_mode;
    Run run;
    const auto try_recipes = [&](PyObject* const* arrays) { return with_room(run, [&] { return follow_any(recipes, arrays, count, run); }); };
    kg::Status status = is_ordinary ? try_recipes(objects) : kg::Status::declined;
    if (status == kg::Status::done) return gather_results(run);
    frozen::Arrays arrays(objects);
    if (status == kg::Status::declined && is_ordinary && count <= max_arguments && arrays.take(count)) {
        run.facts = arrays.facts;
        status = try_recipes(arrays.objects);
        if (status == kg::Status::done) return gather_results(run);
    }
    if (status == kg::Status::declined && is_ordinary && tensors::known && count <= max_arguments) {
        tensors::Views views(arrays.objects);
        if (views.take(count)) status = try_recipes(views.objects);
        if (status == kg::Status::done) return views.finish(*run.recipe, run.results) ? gather_results(run) : nullptr;
    }
    if (status == kg::Status::interrupted) return PyObject_CallFunction(PyTuple_GET_ITEM(self, 4), "iKN", int(status), run.written, run.raised);
    if (status != kg::Status::declined && run.written) return PyObject_CallFunction(PyTuple_GET_ITEM(self, 4), "iKO", int(status), run.written, Py_None);
    return PyObject_Vectorcall(PyTuple_GET_ITEM(self, status == kg::Status::faulted ? 3 : 2), objects, count, nullptr);
}

PyMethodDef entry_definition = {"enter", reinterpret_cast<PyCFunction>(enter), METH_FASTCALL, nullptr};

PyObject* make_entry(PyObject*, PyObject* state) { return PyCFunction_New(&entry_definition, state); }

// The slow path's call: returns the status and the arguments written, with the results, the exception
// or the fault's record.
PyObject* run_recipe(PyObject*, PyObject* arguments) {
    PyObject *recipe, *objects;
    int thorough, deterministic;
    if (!PyArg_ParseTuple(arguments, "SO!pp", &recipe, &PyTuple_Type, &objects, &thorough, &deterministic)) return nullptr;
    Run run;
    run.trusted = true, run.thorough = thorough, run.deterministic = deterministic;
    run.fault = {};
    const DefaultFloatMode float_mode;
    const kg::Status status = with_room(run, [&]() __attribute__((noinline)) { return follow(recipe_in(recipe), &PyTuple_GET_ITEM(objects, 0), run); });
    if (status == kg::Status::done) return Py_BuildValue("iKN", int(status), run.written, gather_results(run));
    if (status == kg::Status::interrupted) return Py_BuildValue("iKN", int(status), run.written, run.raised);
    return Py_BuildValue("iKy#", int(status), run.written, reinterpret_cast<const char*>(&run.fault), Py_ssize_t(sizeof run.fault));
}

// Runs an instance that takes one word and makes no results, such as the simulator.
PyObject* run_alone(PyObject*, PyObject* arguments) {
    u64 instance;
    kg::Argument argument{};
    if (!PyArg_ParseTuple(arguments, "KL", &instance, &argument.word)) return nullptr;
    Running call{};
    call.arguments = &argument;
    const DefaultFloatMode float_mode;
    const kg::Status status = with_room(call, [&] { return run_instance(reinterpret_cast<kg::Instance>(instance), call); });
    if (status == kg::Status::done) Py_RETURN_NONE;
    if (status != kg::Status::interrupted) return PyErr_NoMemory();
    PyErr_Restore(Py_NewRef(Py_TYPE(call.raised)), call.raised, PyException_GetTraceback(call.raised));
    return nullptr;
}

PyObject* threads(PyObject*, PyObject*) { return PyLong_FromLong(thread_pool::wanted_threads); }

PyObject* set_threads(PyObject*, PyObject* arguments) {
    int threads, cores;
    if (!PyArg_ParseTuple(arguments, "ii", &threads, &cores)) return nullptr;
    __atomic_store_n(&thread_pool::wanted_threads, kg::min(threads, thread_pool::max_threads), __ATOMIC_RELAXED);
    __atomic_store_n(&thread_pool::cores, cores, __ATOMIC_RELAXED);
    Py_RETURN_NONE;
}

PyObject* empty_pool(PyObject*, PyObject*) { return PyLong_FromLongLong(memory_pool::empty()); }

PyMethodDef methods[] = {
    {"make_entry", make_entry, METH_VARARGS, nullptr},
    {"run", run_recipe, METH_VARARGS, nullptr},
    {"run_alone", run_alone, METH_VARARGS, nullptr},
    {"threads", threads, METH_NOARGS, nullptr},
    {"set_threads", set_threads, METH_VARARGS, nullptr},
    {"learn_tensors", tensors::learn, METH_O, nullptr},
    {"learn_frozen", frozen::learn, METH_O, nullptr},
    {"empty_pool", empty_pool, METH_NOARGS, nullptr},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kgen_native", nullptr, -1, methods};

}  // namespace

PyMODINIT_FUNC PyInit_kgen_native() {
    import_array();
    if (!preemption::start()) return PyErr_NoMemory();
    pthread_atfork(memory_pool::before_fork, memory_pool::after_fork, [] { memory_pool::after_fork(), thread_pool::forget(), preemption::forget(); });
    return PyModule_Create(&definition);
}
