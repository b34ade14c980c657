#include "cli/reference.hpp"
#include "pipeline/json.hpp"

namespace sparseflow::cli {
namespace {

Json one_or_list(const Json& item) {
  return {{"anyOf", Json::array({item, {{"type", "array"}, {"items", item}, {"minItems", 1}}})}};
}

Json rule_of(const Param& param) {
  Json whole{{"type", "integer"}, {"minimum", param.least}, {"maximum", param.most}};
  Json text{{"type", "string"}, {"minLength", 1}};
  switch (param.type) {
    case Param::Type::flag:
      return {{"type", "boolean"}};
    case Param::Type::integer:
      return whole;
    case Param::Type::integers:
      return one_or_list(whole);
    case Param::Type::positive:
      return {{"type", "number"}, {"exclusiveMinimum", 0}};
    case Param::Type::non_negative:
      return {{"type", "number"}, {"minimum", 0}};
    case Param::Type::choice:
      return {{"enum", param.words}};
    case Param::Type::paths:
      return one_or_list(text);
    case Param::Type::text:
    case Param::Type::node:
    case Param::Type::path:
      break;
  }
  return text;
}

/// An object with these parameters and the one further key that it must have.
Json object_of(const std::vector<Param>& params, const std::string& key, const Json& rule) {
  Json object{{"type", "object"},
              {"properties", {{key, rule}}},
              {"required", Json::array({key})},
              {"additionalProperties", false}};
  for (const Param& param : params) {
    Json& property = object["properties"][param.name] = rule_of(param);
    property["description"] = param.help;
    if (const Json usual = json_of(param.fallback); !usual.is_null()) property["default"] = usual;
    if (param.required) object["required"].push_back(param.name);
  }
  return object;
}

}  // namespace

std::string config_schema(const Registry& registry) {
  Json node{{"type", "object"},
            {"properties", {{"type", {{"enum", names_of(registry.types())}}}}},
            {"required", Json::array({"type"})}};
  for (const NodeType& type : registry.types()) {
    const Json name{{"const", type.name}, {"description", type.help}};
    node["allOf"].push_back(
        {{"if", {{"properties", {{"type", name}}}, {"required", Json::array({"type"})}}},
         {"then", object_of(type.params, "type", name)}});
  }
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "A sparseflow pipeline"},
              {"allowComments", true}};
  schema.update(
      object_of(setting_params(), "nodes",
                {{"type", "object"},
                 {"minProperties", 1},
                 {"propertyNames",
                  {{"pattern", "^[A-Za-z0-9_-]{1,100}$"}, {"not", {{"const", "checkpoint"}}}}},
                 {"additionalProperties", node}}));
  schema["properties"]["$schema"] = {{"type", "string"}};
  return json_text(schema, 2);
}

}  // namespace sparseflow::cli
