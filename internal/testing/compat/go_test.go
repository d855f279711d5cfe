package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/harness/launch"
)

const (
	root   = "../../.."
	module = "github.com/onceward/onceward/"
)

func TestCompatGo(t *testing.T) {
	if _, err := launch.SourceDir(t.Context()); err != nil { // so that the test cache sees a change
		t.Fatal(err)
	}
	paths := slices.DeleteFunc(goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."), isInternal)
	// With the tests' own -race, the packages have been compiled already.
	exports := goList(t, append([]string{fmt.Sprint("-race=", launch.Race), "-export", "-f", "{{.Export}}"}, paths...)...)
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[slices.Index(paths, path)])
	})
	var features []string
	for _, path := range paths {
		pkg, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		features = append(features, goFeatures(pkg)...)
	}
	// No user can make a value of an internal type.
	features = slices.DeleteFunc(features, func(feature string) bool { return strings.HasSuffix(feature, " *env.Env") })
	Check(t, root+"/docs/api/go.txt", features, shownIn(userDocs(t), features))
}

func goList(t *testing.T, args ...string) []string {
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// isInternal reports whether a package is not for users.
func isInternal(path string) bool {
	return strings.Contains(path+"/", "/internal/") || path == module+"engine/driver"
}

type goAPI struct {
	pkg      *types.Package
	features []string
}

func goFeatures(pkg *types.Package) []string {
	a := goAPI{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch obj := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			a.addf("const %s %s = %s", name, a.spell(obj.Type()), obj.Val().ExactString())
		case *types.Var:
			a.addf("var %s %s", name, a.spell(obj.Type()))
		case *types.Func:
			a.addf("func %s", a.function(obj))
		case *types.TypeName:
			a.addType(name, obj.Type())
		}
	}
	return a.features
}

func (a *goAPI) addf(format string, args ...any) {
	a.features = append(a.features, "pkg "+strings.TrimPrefix(a.pkg.Path(), module)+", "+fmt.Sprintf(format, args...))
}

func (a *goAPI) addType(name string, typ types.Type) {
	decl := "type " + name
	if generic, ok := typ.(interface{ TypeParams() *types.TypeParamList }); ok {
		decl += a.typeParams(generic.TypeParams())
	}
	if alias, ok := typ.(*types.Alias); ok {
		// A type that callers can name only by this alias is listed as its own.
		typ = types.Unalias(alias)
		named, ok := typ.(*types.Named)
		if !ok || named.Obj().Pkg() == nil || named.Obj().Exported() && !isInternal(named.Obj().Pkg().Path()) {
			a.addf("%s = %s", decl, a.spell(typ))
			return
		}
	}
	switch under := typ.Underlying().(type) {
	case *types.Struct:
		a.addf("%s struct", decl)
		a.addFields(decl+" struct", under)
	case *types.Interface:
		a.addInterface(decl, under)
	default:
		a.addf("%s %s", decl, a.spell(under))
	}
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if fn := method.Obj().(*types.Func); fn.Exported() {
			receiver := name
			if types.NewMethodSet(typ).Lookup(nil, fn.Name()) == nil {
				receiver = "*" + name
			}
			a.addf("method (%s) %s", receiver, a.function(fn))
		}
	}
}

func (a *goAPI) addFields(decl string, s *types.Struct) {
	for i := range s.NumFields() {
		field, tag := s.Field(i), ""
		if json, ok := reflect.StructTag(s.Tag(i)).Lookup("json"); ok {
			tag = fmt.Sprintf(" json:%q", json)
		}
		switch {
		case field.Exported() && field.Embedded():
			a.addf("%s, embedded %s%s", decl, a.spell(field.Type()), tag)
		case field.Exported():
			a.addf("%s, %s %s%s", decl, field.Name(), a.spell(field.Type()), tag)
		case field.Embedded(): // its exported fields are promoted
			typ := field.Type()
			if pointer, ok := typ.(*types.Pointer); ok {
				typ = pointer.Elem()
			}
			if inner, ok := typ.Underlying().(*types.Struct); ok && inner != s {
				a.addFields(decl, inner)
			}
		}
	}
}

func (a *goAPI) addInterface(decl string, iface *types.Interface) {
	var names []string
	for method := range iface.Methods() {
		if method.Exported() {
			names = append(names, method.Name())
			a.addf("%s interface, %s", decl, a.function(method))
		}
	}
	switch {
	case !iface.IsMethodSet():
		a.addf("%s %s", decl, a.spell(iface))
	case len(names) < iface.NumMethods(): // callers cannot implement it, so it may grow
		a.addf("%s interface, unexported methods", decl)
	default:
		a.addf("%s interface { %s }", decl, strings.Join(sorted(names), ", "))
	}
}

func (a *goAPI) function(fn *types.Func) string {
	sig := fn.Signature()
	plain := types.NewSignatureType(nil, nil, nil, sig.Params(), sig.Results(), sig.Variadic())
	return fn.Name() + a.typeParams(sig.TypeParams()) + strings.TrimPrefix(a.spell(plain), "func")
}

func (a *goAPI) typeParams(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var params []string
	for param := range list.TypeParams() {
		params = append(params, param.Obj().Name()+" "+a.spell(param.Constraint()))
	}
	return "[" + strings.Join(params, ", ") + "]"
}

// spell formats a type without the names of parameters, since renaming those breaks no caller.
func (a *goAPI) spell(typ types.Type) string {
	text := types.TypeString(typ, func(pkg *types.Package) string {
		if pkg == a.pkg {
			return ""
		}
		return pkg.Name()
	})
	expr, err := parser.ParseExpr(text)
	if err != nil {
		return text // such as "untyped int"
	}
	for node := range ast.Preorder(expr) {
		if fn, ok := node.(*ast.FuncType); ok {
			for _, list := range []*ast.FieldList{fn.Params, fn.Results} {
				for i := range list.NumFields() {
					list.List[i].Names = nil
				}
			}
		}
	}
	return types.ExprString(expr)
}

func TestWhichGoChangesBreakAPromise(t *testing.T) {
	features := func(source string) []string {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "", "package p;"+source, 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, err := new(types.Config).Check("p", fset, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return goFeatures(pkg)
	}
	for _, tt := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F() {}", "", true},
		{"const C = 1", "const C = 2", true},
		{"func F[T any]() {}", "func F[T comparable]() {}", true},
		{"var F func(a, b int, c func(d int)) (e int)", "var F func(int, int, func(int)) int", false},
		{"type I interface{ A() }", "type I interface{ A(); B() }", true},
		{"type I interface{ A() }", "type I interface{ A(); b() }", true},
		{"type I interface{ a() }", "type I interface{ a(); B() }", false},
		{"type S struct{ A int }", "type S struct{ A, B int }", false},
		{"type S struct{ A int `json:\"a\"` }", "type S struct{ A int `json:\"b\"` }", true},
		{"type S struct{ *s }; type s struct{ A int }", "type S struct{ *s }; type s struct{}", true},
		{"type S = s; type s struct{ A int }", "type S = s; type s struct{}", true},
		{"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
	} {
		if gone := without(features(tt.before), features(tt.after)); len(gone) > 0 != tt.breaks {
			t.Errorf("from %q to %q: gone are %q", tt.before, tt.after, gone)
		}
	}
}
