package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/nn"
)

// The tests run this binary again as the command.
func TestMain(m *testing.M) {
	if os.Getenv("FINETUNE_AS_COMMAND") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func command(args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), "FINETUNE_AS_COMMAND=1")
	return cmd
}

// finetune trains briefly, and returns the losses that the command prints.
func finetune(t *testing.T, model, data, out string, args ...string) (before, after float64) {
	t.Helper()
	output, err := command(append([]string{"-model", model, "-data", data, "-out", out, "-steps", "30", "-rate", "0.02"}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	losses := regexp.MustCompile(`(?m)^loss o.*: (\S+)$`).FindAllStringSubmatch(string(output), -1)
	require.Len(t, losses, 2, "%s", output)
	assert.Contains(t, string(output), "100%", "the progress bar")
	return must(strconv.ParseFloat(losses[0][1], 64)), must(strconv.ParseFloat(losses[1][1], 64))
}

const vocabulary, width, hidden, heads, keyHeads = 50, 32, 48, 4, 2

// A tinyModel describes a checkpoint of two layers with random weights.
type tinyModel struct {
	config  string // the keys of config.json other than the sizes
	headDim int
	format  rope.Format // of all weights, if half is set
	half    bool
	biased  []string // the projections that have a bias
	without string   // a tied weight that the file leaves out
	sharded bool

	// What transformers gets on testData, so that Go alone can check the model.
	loss float64
}

var tinyModels = map[string]tinyModel{
	"llama": {
		config: `"model_type":"llama", "tie_word_embeddings":true, "rms_norm_eps":0.01, "rope_theta":500, "rope_scaling":
			{"rope_type":"llama3", "factor":8, "low_freq_factor":1, "high_freq_factor":4, "original_max_position_embeddings":16}`,
		headDim: 8, half: true, format: rope.BFloat16, without: "lm_head.weight", loss: 4.7472261,
	},
	"llama with biases": {
		config: `"model_type":"llama", "tie_word_embeddings":true, "attention_bias":true, "mlp_bias":true,
			"max_position_embeddings":20, "rope_scaling":{"type":"dynamic", "factor":4}`,
		headDim: 8, biased: []string{"q", "k", "v", "o", "gate", "up", "down"}, without: "model.embed_tokens.weight", loss: 4.9648934,
	},
	"mistral": {
		config:  `"model_type":"mistral", "sliding_window":5`,
		headDim: 8, half: true, format: rope.Float16, sharded: true, loss: 4.9450432,
	},
	"qwen2": {
		config: `"model_type":"qwen2", "use_sliding_window":true, "sliding_window":6, "max_window_layers":1,
			"rope_scaling":{"type":"yarn", "factor":4, "original_max_position_embeddings":32}`,
		headDim: 8, biased: []string{"q", "k", "v"}, sharded: true, loss: 4.7247629,
	},
	"qwen3": {
		config:  `"model_type":"qwen3", "head_dim":16`,
		headDim: 16, half: true, format: rope.BFloat16, loss: 5.0620431,
	},
}

func (m tinyModel) weights() nn.Weights {
	w, random := nn.Weights{}, rand.New(rand.NewPCG(1, 2))
	add := func(name string, mean float64, shape ...int) {
		w[name] = tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...))
		for i := range w[name].Float32s() {
			w[name].Float32s()[i] = float32(mean + 0.25*random.NormFloat64())
		}
	}
	add("model.embed_tokens.weight", 0, vocabulary, width)
	add("lm_head.weight", 0, vocabulary, width)
	add("model.norm.weight", 1, width)
	delete(w, m.without)
	for _, layer := range []string{"model.layers.0.", "model.layers.1."} {
		projection := func(block, name string, out, in int) {
			add(layer+block+name+"_proj.weight", 0, out, in)
			if slices.Contains(m.biased, name) {
				add(layer+block+name+"_proj.bias", 0, out)
			}
		}
		add(layer+"input_layernorm.weight", 1, width)
		projection("self_attn.", "q", heads*m.headDim, width)
		projection("self_attn.", "k", keyHeads*m.headDim, width)
		projection("self_attn.", "v", keyHeads*m.headDim, width)
		projection("self_attn.", "o", width, heads*m.headDim)
		if strings.Contains(m.config, "qwen3") {
			add(layer+"self_attn.q_norm.weight", 1, m.headDim)
			add(layer+"self_attn.k_norm.weight", 1, m.headDim)
		}
		add(layer+"post_attention_layernorm.weight", 1, width)
		projection("mlp.", "gate", hidden, width)
		projection("mlp.", "up", hidden, width)
		projection("mlp.", "down", width, hidden)
	}
	return w
}

// write saves the model to a folder, and returns that.
func (m tinyModel) write(dir string) string {
	w := m.weights()
	names := slices.Sorted(maps.Keys(w))
	if m.half {
		check(w.Narrow(m.format, names...))
	}
	files, weightMap := map[string]nn.Weights{}, map[string]string{}
	for i, name := range names {
		file := "model.safetensors"
		if m.sharded {
			file = fmt.Sprintf("model-%05d-of-00002.safetensors", 1+i%2)
		}
		if files[file] == nil {
			files[file] = nn.Weights{}
		}
		files[file][name], weightMap[name] = w[name], file
	}
	for file, part := range files {
		check(nn.Save(filepath.Join(dir, file), part))
	}
	if m.sharded {
		write(dir, "model.safetensors.index.json", fmt.Sprintf(`{"metadata":{}, "weight_map":%s}`, must(json.Marshal(weightMap))))
	}
	write(dir, "config.json", fmt.Sprintf(`{"vocab_size":%d, "hidden_size":%d, "intermediate_size":%d, "num_hidden_layers":2,
		"num_attention_heads":%d, "num_key_value_heads":%d, %s}`, vocabulary, width, hidden, heads, keyHeads, m.config))
	write(dir, "tokenizer.json", `{"a":"tokenizer"}`)
	write(dir, "chat_template.jinja", "a template")
	return dir
}

func write(dir, name, text string) string {
	check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	return filepath.Join(dir, name)
}

// testData has lines of several lengths that count in threes. Some have labels, in
// which the first third is a prompt that is not learned.
func testData(t *testing.T) string {
	var text strings.Builder
	for n, length := range []int{9, 2, 45, 16, 17, 30, 140} {
		var ids []int
		for i := range length {
			ids = append(ids, (7*n+3*i)%vocabulary)
		}
		row := map[string][]int{"input_ids": ids}
		if n%2 == 0 {
			row["labels"] = append(slices.Repeat([]int{ignored}, length/3), ids[length/3:]...)
		}
		check(json.NewEncoder(&text).Encode(row))
	}
	return write(t.TempDir(), "data.jsonl", text.String())
}

func TestTrainsAndMerges(t *testing.T) {
	data := testData(t)
	for name, m := range tinyModels {
		t.Run(name, func(t *testing.T) {
			dir, out := m.write(t.TempDir()), filepath.Join(t.TempDir(), "new", "folder")
			before, after := finetune(t, dir, data, out)
			assert.InDelta(t, m.loss, before, 1e-5)
			assert.Less(t, after, before/2)

			original, merged := must(nn.Load(dir)), must(nn.Load(out))
			assert.Equal(t, original.Formats, merged.Formats)
			require.Len(t, merged.Weights, len(original.Weights))
			for name, w := range original.Weights {
				assert.Equal(t, strings.HasSuffix(name, "_proj.weight"), !slices.Equal(w.Float32s(), merged.Weights[name].Float32s()), "whether %s changed", name)
			}
			copied := []string{"chat_template.jinja", "config.json", "tokenizer.json"}
			assert.Len(t, must(os.ReadDir(out)), len(copied)+1)
			for _, name := range copied {
				assert.Equal(t, must(os.ReadFile(filepath.Join(dir, name))), must(os.ReadFile(filepath.Join(out, name))))
			}
		})
	}
}

func TestTransformersGetsTheSameLoss(t *testing.T) {
	python := os.Getenv("ROPE_PYTHON")
	if python == "" {
		t.Skip("set ROPE_PYTHON to a Python that has transformers")
	}
	data, names := testData(t), slices.Sorted(maps.Keys(tinyModels))
	var ours []float64
	var folders []string
	for _, name := range names {
		dir, out := tinyModels[name].write(t.TempDir()), t.TempDir()
		before, after := finetune(t, dir, data, out)
		ours, folders = append(ours, before, after), append(folders, dir, out)
	}
	cmd := exec.Command(python, append([]string{filepath.Join("testdata", "loss.py"), data}, folders...)...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	require.NoError(t, err)
	theirs := strings.Fields(string(output))
	require.Len(t, theirs, len(ours))
	for i, loss := range theirs {
		t.Logf("%s: %.6f, in transformers %s", names[i/2], ours[i], loss)
		assert.InDelta(t, must(strconv.ParseFloat(loss, 64)), ours[i], 1e-5, names[i/2])
	}
}

func TestMergingKeepsTheLossOfTheAdapters(t *testing.T) {
	m, random := load(tinyModels["qwen2"].write(t.TempDir())), rand.New(rand.NewPCG(1, 2))
	adapters, examples := m.newAdapters(random), readExamples(testData(t), vocabulary)[:1]
	for _, name := range slices.Sorted(maps.Keys(adapters)) {
		for i := range adapters[name].Float32s() {
			adapters[name].Float32s()[i] = float32(0.2 * random.NormFloat64())
		}
	}
	_, want := m.runner(adapters)(examples[0])
	require.Greater(t, max(want-m.evaluate(examples), m.evaluate(examples)-want), 0.01)
	m.merge(adapters)
	assert.InDelta(t, want, m.evaluate(examples), 1e-5)
}

func TestReadsLinesAsDatasetsWritesThem(t *testing.T) {
	path := write(t.TempDir(), "data.jsonl", "\ufeff"+strings.Join([]string{
		`{"input_ids":[1,2,3]}`,
		``,
		`{"text":"` + strings.Repeat("long ", 1<<18) + `","input_ids":[1,2,3],"labels":null,"attention_mask":[1,1,1]}`,
		`{"input_ids":[4,5,6,7],"labels":[4,-100,9,7]}`,
		`{"input_ids":[0,4,5,0],"attention_mask":[0,1,1,0]}`,
		`{"input_ids":[4,5],"labels":[4,-100]}`,
		`{"input_ids":[4]}`,
		`{"input_ids":[]}`,
		" \t",
	}, "\r\n"))
	assert.Equal(t, []example{
		{[]int{1, 2, 3}, []int{2, 3, ignored}, 2},
		{[]int{1, 2, 3}, []int{2, 3, ignored}, 2},
		{[]int{4, 5, 6, 7}, []int{ignored, 9, 7, ignored}, 2},
		{[]int{4, 5}, []int{5, ignored}, 1},
	}, readExamples(path, vocabulary))
}

func TestRefusesBeforeTraining(t *testing.T) {
	llama, data := tinyModels["llama"].write(t.TempDir()), testData(t)
	line := func(text string) []string {
		return []string{"-data", write(t.TempDir(), "data.jsonl", "{\"input_ids\":[1,2]}\n\n"+text+"\n")}
	}
	config := func(text, without string) []string {
		return []string{"-model", tinyModel{config: text, headDim: 8, without: without}.write(t.TempDir())}
	}
	for want, args := range map[string][]string{
		"give -model, -data and -out":         {"-data", ""},
		"only flags":                          {"extra"},
		"-steps is 0":                         {"-steps", "0"},
		"-rank is -1":                         {"-rank", "-1"},
		"-rate is NaN":                        {"-rate", "NaN"},
		"has files, must be new or empty":     {"-out", llama},
		"mkdir " + data:                       {"-out", data},
		`model_type is "gemma2"`:              config(`"model_type":"gemma2"`, ""),
		"is_causal is false":                  config(`"model_type":"llama", "is_causal":false`, ""),
		`hidden_act is "gelu"`:                config(`"model_type":"llama", "hidden_act":"gelu"`, ""),
		"has a quantization_config":           config(`"model_type":"llama", "quantization_config":{"bits":4}`, ""),
		"lm_head.weight":                      config(`"model_type":"llama"`, "lm_head.weight"),
		"no matrix model.embed_tokens":        config(`"model_type":"llama"`, "model.embed_tokens.weight"),
		"no line with a token to predict":     {"-data", write(t.TempDir(), "data.jsonl", `{"input_ids":[1]}`)},
		"line 7: there are 140 tokens":        {"-max-length", "100"},
		"line 3: must be a JSON object":       line(`{"input_ids":[1,2`),
		"number 1.5":                          line(`{"input_ids":[1.5,2]}`),
		"line 3: there are no input_ids":      line(`{"text":"hello"}`),
		"line 3: a list holds null":           line(`{"input_ids":[1,null]}`),
		"line 3: input_ids[1] is 50":          line(`{"input_ids":[1,50]}`),
		"line 3: input_ids[0] is -100":        line(`{"input_ids":[-100,1]}`),
		"line 3: labels[1] is -1":             line(`{"input_ids":[1,2],"labels":[1,-1]}`),
		"line 3: attention_mask[1] is 2":      line(`{"input_ids":[1,2],"attention_mask":[1,2]}`),
		"line 3: there are 2 input_ids, and ": line(`{"input_ids":[1,2],"labels":[2]}`),
	} {
		out := t.TempDir()
		output, err := command(append([]string{"-model", llama, "-data", data, "-out", out}, args...)...).CombinedOutput()
		assert.Error(t, err, want)
		assert.Contains(t, string(output), want)
		assert.Empty(t, must(os.ReadDir(out)), want)
	}
}

func TestAnInterruptSavesTheWork(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send these signals")
	}
	dir, data := tinyModels["qwen2"].write(t.TempDir()), testData(t)
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGHUP, syscall.SIGPIPE} {
		out := t.TempDir()
		args := []string{"-model", dir, "-data", data, "-out", out, "-steps", "100000", "-rate", "1"}
		cmd := command(args...)
		pipe := must(cmd.StderrPipe())
		bar := bufio.NewReader(pipe)
		require.NoError(t, cmd.Start())
		for shown := ""; !strings.Contains(shown, "loss"); { // waits for an update
			var err error
			shown, err = bar.ReadString('|')
			require.NoError(t, err)
		}
		output, _ := command(args...).CombinedOutput()
		assert.Contains(t, string(output), "must be new or empty", "a second run")

		if signal == syscall.SIGPIPE { // as when Ctrl-C also ends the tee that reads the output
			require.NoError(t, pipe.Close())
		} else {
			require.NoError(t, cmd.Process.Signal(signal))
			rest, _ := bar.ReadString(0)
			assert.Contains(t, rest, "interrupted; the updates before that are saved in "+out)
		}
		require.Error(t, cmd.Wait())
		examples := readExamples(data, vocabulary)
		assert.Less(t, load(out).evaluate(examples), load(dir).evaluate(examples))
	}
}

func TestTrainingGoesOnUnderNohup(t *testing.T) {
	nohup, err := exec.LookPath("nohup")
	if err != nil || runtime.GOOS == "windows" {
		t.Skip("there is no nohup")
	}
	cmd := command("-model", tinyModels["qwen2"].write(t.TempDir()), "-data", testData(t), "-out", t.TempDir(), "-steps", "100")
	cmd.Path, cmd.Args = nohup, append([]string{nohup}, cmd.Args...)
	bar := bufio.NewReader(must(cmd.StderrPipe()))
	require.NoError(t, cmd.Start())
	must(bar.ReadString('|')) // waits for the training to start
	require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
	rest, _ := bar.ReadString(0)
	assert.NoError(t, cmd.Wait(), rest)
}
