#include <absl/strings/str_split.h>

#include <cstdio>

#include "ops/record.h"
#include "runtime/summarize.h"

namespace eddyflow::ops {
namespace {

void write(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

Exprs inputs_from(const Lowering& l, int first) {
  Exprs values;
  for (int i = first; i < l.input_count(); ++i) values.push_back(l.raw(i));
  return values;
}

struct Counter final : Object {
  std::atomic<int64_t> count{0};
};

void lower_print(Lowering& l) {
  Exprs operands = inputs_from(l, 1);
  const int count = static_cast<int>(operands.size());
  operands.push_back(l.resource([] { return make<Counter>(); }));
  l.builder.call("print", Effect::kOrdered, operands, {},
                 [count, message = l.attr<std::string>("message"), first_n = l.attr<int64_t>("first_n"),
                  limit = l.attr<int64_t>("summarize")](Call& call) {
                   if (first_n >= 0 && call.as<Counter>(count).count++ >= first_n) return;
                   std::string line = message;
                   for (int i = 0; i < count; ++i) line += "[" + summarize_leading(call.array(i), limit) + "]";
                   write(stderr, line + "\n");
                 });
  forward_input(l);
}

void lower_print_template(Lowering& l) {
  const std::vector<std::string> pieces =
      absl::StrSplit(l.attr<std::string>("template"), l.attr<std::string>("placeholder"));
  if (std::ssize(pieces) != l.input_count() + 1)
    fail(ErrorCode::kInvalidArgument, "the template needs one placeholder for each input");
  std::FILE* stream = l.attr<std::string>("output_stream") == "stdout" ? stdout : stderr;
  l.builder.call("print", Effect::kOrdered, inputs_from(l, 0), {},
                 [pieces, stream, limit = l.attr<int64_t>("summarize")](Call& call) {
                   std::string text = pieces[0];
                   for (int i = 1; i < std::ssize(pieces); ++i)
                     text += summarize_ends(call.array(i - 1), limit) + pieces[i];
                   write(stream, text);
                 });
}

const Family kFamily([] {
  op("Print")
      .input("input", Role::kAny)
      .input_list("data", Role::kAny)
      .attr("message", std::string())
      .attr("first_n", int64_t{-1})
      .attr("summarize", int64_t{3})
      .effects(Effects::kPrints)
      .infer(describe_as_input)
      .lower(lower_print)
      .gradient(pass_gradient);
  op("PrintV2").input_list("inputs", Role::kAny).effects(Effects::kPrints).no_output().lower(lower_print_template);
});

}  // namespace
}  // namespace eddyflow::ops
