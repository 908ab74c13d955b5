package hfconfig

import "github.com/gorgonia-rope/rope"

// A model holds what a class of transformers 5.17 knows and its files need not
// say. The zero value is a class like Llama's, without default sizes.
type model struct {
	unknown bool // it stands in for a model type that the table lacks

	// Defaults for keys that a file omits. Zero means that there is none.
	size     size
	headDim  float64 // head_dim, before hidden_size / num_attention_heads
	base     float64 // rope_theta, before 10000
	fraction float64 // partial_rotary_factor; without one, only a scaling reads the key
	original float64 // top-level original_max_position_embeddings
	params   string  // the whole parameter object, as JSON

	// The geometry of the rotation.
	adjacent   bool // adjacent pairing, where the usual one is halves
	switchable bool // rope_interleave: false selects halves
	clockwise  bool
	mrope      *mrope

	// Keys that only some classes read.
	keys         *keys             // nil: usualKeys
	rotaryDim    float64           // default for keys.rotaryDim
	latent       *latent           // heads have a plain and a rotated slice, as in DeepSeek
	aliases      map[string]string // older names of scalings
	regimeScales bool              // short_mscale and long_mscale are LongRoPE's attention factors
	queryScale   bool              // llama_4_scaling_beta scales the queries
	alibi        bool              // alibi: true replaces the rotation

	// Differences between layers.
	kinds          map[string]kind // layer types with settings of their own
	perLayerWidths bool            // per_layer_config may give a layer its own head_dim
	mappingOnly    bool            // the parameters must be given per layer type
	unrotated      string          // a type of attention layer that does not rotate
	pattern        *pattern
	noRope         *noRope
}

// size holds the defaults of hidden_size, num_attention_heads and
// max_position_embeddings.
type size struct{ hidden, heads, maxLength float64 }

// keys names a class's keys. It does not read those left empty.
type keys struct {
	hidden, heads, headDim, base, fraction, rotaryDim string
	scaling, parameters                               string
}

// mrope holds a class's layout of position axes and its default mrope_section.
type mrope struct {
	layout   rope.Sections
	sections [3]int
}

// latent holds the defaults of qk_nope_head_dim and qk_rope_head_dim.
type latent struct{ plain, rotated float64 }

// A kind holds what one layer type of a class does differently.
type kind struct {
	baseKey    string  // the top-level key of its base, if there is one
	base       float64 // default base
	headDimKey string  // the top-level key of its own head width, if there is one
	headDim    float64 // default for headDimKey
	unscaled   bool    // parameters given for the whole model pass it by
}

// A pattern gives the layer types of a file without layer_types: of so many
// layers, each period-th is full attention and the rest are of the other type.
type pattern struct {
	layers    float64
	periodKey string
	period    float64
	other     string
	endsFull  bool // the last layer is full attention in any case
}

// noRope describes a class that reads no_rope_layers: its default number of
// layers, and the types it gives layers in a file without layer_types.
type noRope struct {
	layers             float64
	rotated, unrotated string
}

const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	chunkedAttention = "chunked_attention"
	linearAttention  = "linear_attention"
)

// Facts that several classes share, or that are too long for a row.
var (
	usualKeys = keys{
		hidden: "hidden_size", heads: "num_attention_heads", headDim: "head_dim",
		base: "rope_theta", fraction: "partial_rotary_factor",
		scaling: "rope_scaling", parameters: "rope_parameters",
	}
	neoxKeys      = usualKeys.with(func(k *keys) { k.base, k.fraction = "rotary_emb_base", "rotary_pct" })
	rotaryDimKeys = usualKeys.with(func(k *keys) { k.rotaryDim = "rotary_dim" })
	gptjKeys      = &keys{hidden: "n_embd", heads: "n_head", rotaryDim: "rotary_dim"}

	phi3Aliases = map[string]string{"su": "longrope", "yarn": "longrope"}

	qwen2Axes  = &mrope{rope.Sectioned, [3]int{16, 24, 24}}
	qwen3Axes  = &mrope{rope.Interleaved, [3]int{24, 20, 20}}
	qwen35Axes = &mrope{rope.Interleaved, [3]int{11, 11, 10}}
	glmAxes    = &mrope{rope.Sectioned, [3]int{8, 12, 12}}
	ernieAxes  = &mrope{rope.Alternating, [3]int{22, 22, 20}}

	gemma3Kinds = map[string]kind{
		fullAttention:    {baseKey: "rope_theta", base: 1e6},
		slidingAttention: {baseKey: "rope_local_base_freq", base: 1e4, unscaled: true},
	}
	gemma4Kinds = map[string]kind{
		fullAttention:    {base: 1e6, headDimKey: "global_head_dim", headDim: 512},
		slidingAttention: {base: 1e4},
	}
	modernBERTKinds = map[string]kind{
		fullAttention:    {baseKey: "global_rope_theta", base: 1.6e5},
		slidingAttention: {baseKey: "local_rope_theta", base: 1e4},
	}
	olmo3Kinds = map[string]kind{
		fullAttention:    {baseKey: "rope_theta", base: 5e5},
		slidingAttention: {base: 5e5, unscaled: true},
	}
)

const (
	apertusParams = `{"rope_type": "llama3", "rope_theta": 12e6, "factor": 8,
		"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}`
	gemma4Params = `{"sliding_attention": {},
		"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}}`
	gptOSSParams = `{"rope_type": "yarn", "factor": 32, "truncate": false,
		"original_max_position_embeddings": 4096}`
	ministral3Params = `{"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
		"original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}`
)

func (k keys) with(change func(*keys)) *keys {
	change(&k)
	return &k
}

// hybrid is the pattern of Qwen's models that mix in linear attention.
func hybrid(layers float64) *pattern {
	return &pattern{layers: layers, periodKey: "full_attention_interval", period: 4, other: linearAttention}
}

// models is keyed by model_type, without a trailing "_text".
var models = map[string]model{
	"apertus":          {size: size{4096, 32, 65536}, base: 12e6, params: apertusParams},
	"arcee":            {size: size{2560, 32, 4096}},
	"bitnet":           {size: size{2560, 20, 2048}, base: 5e5},
	"codegen":          {size: size{4096, 16, 2048}, adjacent: true, keys: gptjKeys, rotaryDim: 64},
	"cohere":           {size: size{8192, 64, 8192}, base: 5e5, adjacent: true},
	"cohere2":          {size: size{8192, 64, 8192}, adjacent: true, unrotated: fullAttention, pattern: &pattern{layers: 40, periodKey: "sliding_window_pattern", period: 4, other: slidingAttention}},
	"deepseek_v2":      {size: size{4096, 32, 2048}, adjacent: true, latent: &latent{128, 64}},
	"deepseek_v3":      {size: size{7168, 128, 4096}, adjacent: true, switchable: true, latent: &latent{128, 64}},
	"dots1":            {size: size{4608, 32, 2048}},
	"ernie4_5":         {size: size{1024, 16, 131072}, headDim: 128, base: 5e5, adjacent: true},
	"ernie4_5_moe":     {size: size{2560, 20, 131072}, base: 5e5, adjacent: true},
	"ernie4_5_vl_moe":  {size: size{2560, 20, 131072}, base: 5e5, adjacent: true, mrope: ernieAxes},
	"eurobert":         {size: size{768, 12, 8192}},
	"falcon":           {size: size{4544, 71, 2048}, alibi: true},
	"falcon_h1":        {size: size{4096, 32, 8192}},
	"flex_olmo":        {size: size{4096, 32, 4096}, base: 5e5},
	"gemma":            {size: size{3072, 16, 8192}, headDim: 256},
	"gemma2":           {size: size{2304, 8, 8192}, headDim: 256},
	"gemma3":           {size: size{2304, 8, 131072}, headDim: 256, kinds: gemma3Kinds},
	"gemma3n":          {size: size{2048, 8, 32768}, headDim: 256, kinds: gemma3Kinds},
	"gemma4":           {size: size{2304, 8, 131072}, headDim: 256, params: gemma4Params, kinds: gemma4Kinds, mappingOnly: true, perLayerWidths: true, pattern: &pattern{layers: 30, period: 6, other: slidingAttention, endsFull: true}},
	"glm":              {size: size{4096, 32, 131072}, headDim: 128, fraction: 0.5, adjacent: true},
	"glm4":             {size: size{4096, 32, 131072}, headDim: 128, fraction: 0.5, adjacent: true},
	"glm4_moe":         {size: size{4096, 96, 131072}, fraction: 0.5},
	"glm4_moe_lite":    {size: size{2048, 20, 202752}, fraction: 1, adjacent: true, switchable: true, latent: &latent{192, 64}},
	"glm4v":            {size: size{4096, 32, 32768}, fraction: 1, adjacent: true, mrope: glmAxes},
	"glm4v_moe":        {size: size{4096, 96, 65536}, fraction: 0.5, mrope: glmAxes},
	"gpt_neox":         {size: size{6144, 64, 2048}, fraction: 0.25, keys: neoxKeys},
	"gpt_oss":          {size: size{2880, 64, 131072}, headDim: 64, base: 1.5e5, params: gptOSSParams},
	"gptj":             {size: size{4096, 16, 2048}, adjacent: true, keys: gptjKeys, rotaryDim: 64},
	"granite":          {size: size{4096, 32, 2048}},
	"granitemoe":       {size: size{4096, 32, 2048}},
	"granitemoeshared": {size: size{4096, 32, 2048}},
	"helium":           {size: size{2560, 20, 4096}, headDim: 128, base: 1e5, adjacent: true},
	"hunyuan_v1_dense": {size: size{4096, 32, 2048}},
	"hunyuan_v1_moe":   {size: size{4096, 32, 2048}},
	"llama":            {size: size{4096, 32, 2048}},
	"llama4":           {size: size{5120, 40, 131072}, headDim: 128, base: 5e5, adjacent: true, noRope: &noRope{48, chunkedAttention, fullAttention}},
	"minimax_m2":       {size: size{3072, 48, 196608}, headDim: 128, base: 5e6, fraction: 1, keys: rotaryDimKeys},
	"ministral":        {size: size{4096, 32, 131072}},
	"ministral3":       {size: size{4096, 32, 262144}, headDim: 128, params: ministral3Params, queryScale: true},
	"mistral":          {size: size{4096, 32, 131072}},
	"mixtral":          {size: size{4096, 32, 131072}, base: 1e6},
	"modernbert":       {size: size{768, 12, 8192}, kinds: modernBERTKinds},
	"nanochat":         {size: size{768, 6, 2048}, clockwise: true},
	"nemotron":         {size: size{6144, 48, 4096}, fraction: 0.5},
	"olmo":             {size: size{4096, 32, 2048}},
	"olmo2":            {size: size{4096, 32, 2048}},
	"olmo3":            {size: size{4096, 32, 2048}, kinds: olmo3Kinds},
	"olmoe":            {size: size{2048, 16, 4096}},
	"persimmon":        {size: size{4096, 64, 16384}, fraction: 0.5},
	"phi":              {size: size{2048, 32, 2048}, fraction: 0.5},
	"phi3":             {size: size{3072, 32, 4096}, fraction: 1, original: 4096, aliases: phi3Aliases},
	"phi4_multimodal":  {size: size{3072, 32, 131072}, fraction: 1, original: 4096, aliases: phi3Aliases},
	"phimoe":           {size: size{4096, 32, 131072}, base: 1e6, regimeScales: true},
	"qwen2":            {size: size{4096, 32, 32768}},
	"qwen2_5_vl":       {size: size{8192, 64, 32768}, base: 1e6, mrope: qwen2Axes},
	"qwen2_moe":        {size: size{2048, 16, 32768}},
	"qwen2_vl":         {size: size{8192, 64, 32768}, base: 1e6, mrope: qwen2Axes},
	"qwen3":            {size: size{4096, 32, 32768}, headDim: 128},
	"qwen3_5":          {size: size{4096, 16, 32768}, headDim: 256, fraction: 0.25, mrope: qwen35Axes, pattern: hybrid(32)},
	"qwen3_5_moe":      {size: size{2048, 16, 32768}, headDim: 256, fraction: 0.25, mrope: qwen35Axes, pattern: hybrid(40)},
	"qwen3_moe":        {size: size{2048, 32, 32768}},
	"qwen3_next":       {size: size{2048, 16, 32768}, headDim: 256, fraction: 0.25, pattern: hybrid(48)},
	"qwen3_vl":         {size: size{4096, 32, 128000}, headDim: 128, base: 5e5, mrope: qwen3Axes},
	"qwen3_vl_moe":     {size: size{2048, 16, 128000}, base: 5e5, mrope: qwen3Axes},
	"seed_oss":         {size: size{4096, 80, 524288}, headDim: 128},
	"smollm3":          {size: size{2048, 16, 32768}, base: 2e6, noRope: &noRope{36, fullAttention, slidingAttention}},
	"solar_open":       {size: size{4096, 64, 131072}, headDim: 128, base: 1e6, fraction: 1},
	"stablelm":         {size: size{2560, 32, 4096}, fraction: 0.25},
	"starcoder2":       {size: size{3072, 24, 4096}},
	"vaultgemma":       {size: size{2304, 8, 8192}, headDim: 256},
}

// withoutRotation lists common model types that encode positions in another
// way, so that their users are not sent looking for a pairing.
var withoutRotation = []string{
	"albert", "bart", "bert", "bloom", "clip", "deberta", "deberta-v2", "distilbert", "electra",
	"gpt2", "gpt_bigcode", "gpt_neo", "jamba", "mamba", "mamba2", "mpt", "mt5", "opt", "roberta",
	"rwkv", "t5", "vit", "whisper", "xglm", "xlm-roberta",
}
