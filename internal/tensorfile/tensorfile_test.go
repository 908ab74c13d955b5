package tensorfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
	"github.com/gorgonia-rope/rope/internal/guard"
)

type tensors = map[string]*tensor.Dense

func encode(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func read(path string) (tensors, map[string]string, error) {
	c, err := Read(path, false)
	if err != nil {
		return nil, nil, err
	}
	return c.Tensors, c.Metadata, nil
}

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

var (
	// 1, -2, the least subnormal and infinity.
	float16s = encode(`{"a":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]}}`, "\x00\x3c\x00\xc0\x01\x00\x00\x7c")
	// 1 and -0.15625.
	bfloat16s = encode(`{"__metadata__":{"format":"pt"},"b":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}} `, "\x80\x3f\x20\xbe")
)

const index = `{"metadata": {"total_size": 12}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}`

func TestShardsOf16BitFloats(t *testing.T) {
	for _, bom := range []string{"", "\uFEFF"} {
		dir := folderOf(t, map[string]string{indexName: bom + index, "1.safetensors": float16s, "2.safetensors": bfloat16s})
		for _, path := range []string{dir, filepath.Join(dir, indexName)} {
			got, metadata, err := read(path)
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"format": "pt"}, metadata)
			assert.Equal(t, tensor.Shape{2, 2}, got["a"].Shape())
			assert.Equal(t, []float32{1, -2, 0x1p-24, float32(math.Inf(1))}, got["a"].Data())
			assert.Equal(t, []float32{1, -0.15625}, got["b"].Data())
		}
	}
}

func TestLong16BitTensor(t *testing.T) {
	const repeats = 11_000
	got, _, err := read(folderOf(t, map[string]string{singleName: encode(
		`{"a":{"dtype":"BF16","shape":[33000],"data_offsets":[0,66000]}}`, strings.Repeat("\x80\x3f\x00\x40\x40\x40", repeats))}))
	require.NoError(t, err)
	assert.True(t, slices.Equal(slices.Repeat([]float32{1, 2, 3}, repeats), got["a"].Float32s()))
}

func TestEveryDtypeAndLayoutComesBack(t *testing.T) {
	want := tensors{"scalar": tensor.New(tensor.FromScalar(2.5))}
	for _, dtype := range dtypes {
		if !dense.IsHalf(dtype) {
			want[dtype.String()] = tensor.Ones(dtype, 3, 1)
		}
	}
	transposed := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]float32{1, 2, 3, 4, 5, 6}))
	require.NoError(t, transposed.T())
	want["transposed"] = transposed

	dir, metadata := t.TempDir(), map[string]string{"naïve": "<a>\n"}
	require.NoError(t, Write(dir, want, nil, metadata))
	got, gotMetadata, err := read(filepath.Join(dir, singleName))
	require.NoError(t, err)
	assert.Equal(t, metadata, gotMetadata)
	want["transposed"] = tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float32{1, 4, 2, 5, 3, 6}))
	require.Len(t, got, len(want))
	for name, w := range want {
		assert.True(t, slices.Equal(w.Shape(), got[name].Shape()), name)
		assert.Equal(t, w.Data(), got[name].Data(), name)
	}
}

func TestEveryTruncationIsNamed(t *testing.T) {
	for n := range len(float16s) {
		_, _, err := read(folderOf(t, map[string]string{singleName: float16s[:n]}))
		require.ErrorContains(t, err, singleName+" is truncated", "%d bytes", n)
	}
}

func TestLyingFilesAllocateLittle(t *testing.T) {
	one := func(fields string) string { return encode(`{"a":{`+fields+`}}`, "abcd") }
	const whole = `"dtype":"U8","shape":[4],"data_offsets":[0,4]`
	ones := strings.Repeat("1,", 30_000)
	for _, c := range []struct{ want, content string }{
		{"is truncated", one(`"dtype":"F32","shape":[1000000000],"data_offsets":[0,4000000000]`)},
		{"must have [0 4000000000]", one(`"dtype":"F32","shape":[1000000000],"data_offsets":[0,4]`)},
		{"must fit in memory", one(`"dtype":"U8","shape":[4294967296,4294967296,4],"data_offsets":[0,4]`)},
		{"must fit in memory", one(`"dtype":"U8","shape":[18446744073709551615],"data_offsets":[0,4]`)},
		{"must have [0 4]", one(`"dtype":"U8","shape":[4],"data_offsets":[18446744073709551612,0]`)},
		{"has a damaged header", one(`"dtype":"U8","shape":[-4],"data_offsets":[0,4]`)},
		{`has a tensor "a" of type F8_E4M3, which is not supported`, one(`"dtype":"F8_E4M3","shape":[4],"data_offsets":[0,4]`)},
		{"every axis must be positive", one(`"dtype":"U8","shape":[0],"data_offsets":[0,0]`)},
		{"1 bytes follow", one(`"dtype":"U8","shape":[3],"data_offsets":[0,3]`)},
		{"more than 64 axes", one(`"dtype":"U8","shape":[` + ones + `4],"data_offsets":[0,4]`)},
		{"must have [4 8]", one(whole + `},"b":{` + whole)},
		{`has "a" twice`, one(whole + `},"a":{` + whole)},
		{"cannot unmarshal array", one(whole + `},"__metadata__":{"b":[` + ones + `1]`)},
		{"not a JSON object", encode("null", "")},
		{"its header alone needs", "\x00\x00\xff\x00\x00\x00\x00\x00{}"},
		{"is not a safetensors file", "\xff\xff\xff\xff\xff\xff\xff\xff{}"},
		{`starts with "<!DOCTYP"`, "<!DOCTYPE html>"},
		{"Git LFS pointer", "version 1\noid sha256:0\nsize 5\n"},
	} {
		dir := folderOf(t, map[string]string{singleName: c.content})
		allocated := guard.Allocated(func() {
			_, _, err := read(dir)
			assert.ErrorContains(t, err, c.want)
		})
		assert.Less(t, allocated, float64(1<<20), c.want)
	}
}

func TestBadFolders(t *testing.T) {
	both := encode(`{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"b":{"dtype":"U8","shape":[],"data_offsets":[1,2]}}`, "ab")
	for want, files := range map[string]map[string]string{
		"has neither": {},
		"its consolidated.safetensors, give the path":   {"consolidated.safetensors": float16s, "a.bin": ""},
		"its pytorch_model.bin must first be converted": {"pytorch_model.bin": ""},
		"2.safetensors":          {indexName: index, "1.safetensors": float16s},
		"which does not have it": {indexName: index, "1.safetensors": bfloat16s, "2.safetensors": float16s},
		`tensor "a" twice`:       {indexName: index, "1.safetensors": float16s, "2.safetensors": both},
		"not a valid index":      {indexName: index[:20]},
		"it has no weight_map":   {indexName: "{}"},
		"in its own folder":      {indexName: `{"weight_map": {"a": "../1.safetensors"}}`},
	} {
		_, _, err := read(folderOf(t, files))
		assert.ErrorContains(t, err, want)
	}
	for _, missing := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		_, _, err := read(missing)
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestWhichFileOfAFolderIsRead(t *testing.T) {
	for _, files := range []map[string]string{
		{singleName: float16s, indexName: index, adapterName: bfloat16s},
		{indexName: `{"weight_map": {"a": "1"}}`, "1": float16s, adapterName: bfloat16s},
		{adapterName: float16s},
	} {
		got, _, err := read(folderOf(t, files))
		require.NoError(t, err)
		assert.Contains(t, got, "a")
	}
}

func TestTiesAreCheckedAgainstTheData(t *testing.T) {
	load := func(ties, data string) (tensors, error) {
		got, _, err := read(folderOf(t, map[string]string{singleName: encode(fmt.Sprintf(`{"__metadata__":{%q:%q},
			"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"b":{"dtype":"U8","shape":[],"data_offsets":[1,2]}}`, tiesKey, ties), data)}))
		return got, err
	}
	got, err := load(`[["removed","a","b"]]`, "xx")
	require.NoError(t, err)
	assert.Len(t, got, 2)
	assert.Same(t, got["a"], got["b"])

	for ties, want := range map[string]string{`[["a","b"]]`: "but they differ", `[["a"],["a"]]`: `has "a" twice`, `{`: "is damaged"} {
		_, err := load(ties, "xy")
		assert.ErrorContains(t, err, want)
	}
}

// The file must not depend on the host, so a host of the other byte order, whose
// tensors hold reversed bytes, writes and reads the same file.
func TestTheOtherByteOrder(t *testing.T) {
	dir, reversed := t.TempDir(), math.Float32frombits(bits.ReverseBytes32(math.Float32bits(1)))
	bigEndian = !bigEndian
	defer func() { bigEndian = !bigEndian }()
	given := tensor.New(tensor.WithBacking([]float32{reversed, 0}))
	require.NoError(t, Write(dir, tensors{"a": given}, nil, nil))
	content, err := os.ReadFile(filepath.Join(dir, singleName))
	require.NoError(t, err)
	assert.Equal(t, "\x00\x00\x80\x3f\x00\x00\x00\x00", string(content[len(content)-8:]))

	got, _, err := read(dir)
	require.NoError(t, err)
	assert.Equal(t, []float32{reversed, 0}, got["a"].Float32s())
	assert.Equal(t, []float32{reversed, 0}, given.Float32s())
}

func TestTheFileIsSyncedBeforeTheRenameAndItsFoldersAfter(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "new", singleName)
	var before, after []string
	defer func() { syncFile = (*os.File).Sync }()
	syncFile = func(f *os.File) error {
		if _, err := os.Stat(path); err != nil {
			before = append(before, filepath.Ext(f.Name()))
		} else {
			after = append(after, f.Name())
		}
		return nil
	}
	require.NoError(t, Write(path, tensors{"a": tensor.Ones(tensor.Float32, 2)}, nil, nil))
	assert.Equal(t, []string{".partial"}, before)
	assert.Equal(t, []string{filepath.Dir(path), dir}, after)
}

func TestTheEarlierFileIsWholeUntilTheNewOneIs(t *testing.T) {
	dir := folderOf(t, map[string]string{singleName: float16s})
	path, good := filepath.Join(dir, singleName), tensors{"a": tensor.Ones(tensor.Float32, 2)}
	unchanged := func() {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, float16s, string(content))
	}

	for want, err := range map[string]error{
		"disk full": replace(path, func(f *os.File) error {
			_, err := f.WriteString("half")
			unchanged()
			return errors.Join(err, errors.New("disk full"))
		}),
		`tensor "a" is nil`:       Write(path, tensors{"a": nil}, nil, nil),
		"has dtype string":        Write(path, tensors{"a": tensor.New(tensor.WithBacking([]string{"a", "b"}))}, nil, nil),
		"other than __metadata__": Write(path, tensors{"__metadata__": good["a"]}, nil, nil),
		"must be UTF-8 text":      Write(path, good, nil, map[string]string{"state": "\xff"}),
		"is reserved":             Write(path, good, nil, map[string]string{tiesKey: ""}),
		"the path is empty":       Write("", good, nil, nil),
		"ends in .json":           Write(filepath.Join(dir, indexName), good, nil, nil),
	} {
		assert.ErrorContains(t, err, want)
	}
	if !testing.Short() {
		assert.ErrorContains(t, Write(path, good, nil, map[string]string{"notes": strings.Repeat("a", maxJSON)}), "would not load")
	}
	unchanged()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, left, 1)

	before, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, Write(path, good, nil, nil))
	after, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, before.Mode(), after.Mode())
}

func FuzzRead(f *testing.F) {
	f.Add(float16s)
	f.Add(bfloat16s)
	f.Fuzz(func(t *testing.T, content string) {
		got, _, _ := read(folderOf(t, map[string]string{singleName: content}))
		for _, loaded := range got {
			assert.LessOrEqual(t, len(loaded.Raw), 2*len(content))
		}
	})
}
