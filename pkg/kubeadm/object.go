package kubeadm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// get returns the value at a dotted path, or the zero value.
func get[T any](object Object, path string) T {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		inner, _ := object[key].(Object)
		return get[T](inner, rest)
	}
	value, _ := object[key].(T)
	return value
}

func has(object Object, path string) bool { return get[any](object, path) != nil }

func set(object Object, path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		object[key] = value
		return
	}
	if !has(object, key) {
		object[key] = Object{}
	}
	set(get[Object](object, key), rest, value)
}

// setDefault sets a value unless there is one, or it is nil.
func setDefault(object Object, path string, value any) {
	if value != nil && !has(object, path) {
		set(object, path, value)
	}
}

// take removes a value, and the parents that this leaves empty, and returns it.
func take(object Object, path string) any {
	key, rest, nested := strings.Cut(path, ".")
	value := object[key]
	if nested {
		inner, _ := value.(Object)
		if value = take(inner, rest); len(inner) > 0 {
			return value
		}
	}
	delete(object, key)
	return value
}

func texts(object Object, path string) []string {
	var list []string
	for _, item := range get[[]any](object, path) {
		text, _ := item.(string)
		list = append(list, text)
	}
	return list
}

func objects(object Object, path string) []Object {
	var list []Object
	for _, item := range get[[]any](object, path) {
		entry, _ := item.(Object)
		list = append(list, entry)
	}
	return list
}

func listOf(items ...string) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

// at wraps a value in the objects that lead to it, for merging.
func at(path string, value any) Object {
	object := Object{}
	set(object, path, value)
	return object
}

// argument returns the last value of a flag in the list at path.
func argument(object Object, path, name string) (value string) {
	for _, entry := range objects(object, path) {
		if entry["name"] == name {
			value = get[string](entry, "value")
		}
	}
	return value
}

// merge returns a new object of the layers, later ones winning. Objects merge, and lists are joined.
func merge(layers ...Object) Object {
	merged := Object{}
	for _, layer := range layers {
		for key, value := range layer {
			switch value := value.(type) {
			case Object:
				below, _ := merged[key].(Object)
				merged[key] = merge(below, value)
			case []any:
				below, _ := merged[key].([]any)
				merged[key] = joinLists(below, value)
			default:
				merged[key] = value
			}
		}
	}
	return merged
}

// joinLists appends without repeats. Named entries, such as flags and volumes, replace those of the same name below.
func joinLists(below, above []any) []any {
	names := map[string]bool{}
	for _, item := range above {
		names[nameOf(item)] = true
	}
	joined, seen := []any{}, map[string]bool{}
	for i, item := range slices.Concat(below, above) {
		replaced := i < len(below) && nameOf(item) != "" && names[nameOf(item)]
		if text := fmt.Sprint(item); !replaced && !seen[text] {
			seen[text] = true
			joined = append(joined, runtime.DeepCopyJSONValue(item))
		}
	}
	return joined
}

func nameOf(item any) string {
	entry, _ := item.(Object)
	return get[string](entry, "name")
}

// differences lists the paths at which two objects differ.
func differences(a, b Object) []string {
	var paths []string
	keys := slices.Sorted(maps.Keys(a))
	for _, key := range slices.Sorted(maps.Keys(b)) {
		if _, inBoth := a[key]; !inBoth {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		innerA, isObjectA := a[key].(Object)
		innerB, isObjectB := b[key].(Object)
		switch {
		case reflect.DeepEqual(a[key], b[key]):
		case (isObjectA || a[key] == nil) && (isObjectB || b[key] == nil):
			for _, path := range differences(innerA, innerB) {
				paths = append(paths, key+"."+path)
			}
		default:
			paths = append(paths, key)
		}
	}
	return paths
}
