using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
#if NETFRAMEWORK
using System.Runtime.Serialization.Json;
using System.Text;
using System.Xml;
using System.Xml.Linq;
using Element = System.Xml.Linq.XElement;
#else
using System.Text.Json;
using Element = System.Text.Json.JsonElement;
#endif

namespace Postroad.Messaging.Http
{
    /// <summary>
    /// A part of an answer, as the runtime's JSON reader has read it. What is absent reads as null,
    /// and null as empty text, zero or false.
    /// </summary>
    internal sealed class Json
    {
        internal static readonly Json Null = new Json(default(Element));

        private readonly Element element;

        private Json(Element element) => this.element = element;

        internal bool IsTrue => Text == "true";
        internal long Integer => IsNull ? 0 : long.Parse(Text, CultureInfo.InvariantCulture);
        internal double Number => IsNull ? 0 : double.Parse(Text, CultureInfo.InvariantCulture);
        internal Guid Guid => IsNull ? Guid.Empty : Guid.Parse(Text);
        internal byte[] Bytes => Convert.FromBase64String(Text);
        internal DateTime LocalTime => IsNull ? DateTime.MinValue : DateTime.Parse(Text, CultureInfo.InvariantCulture);
        internal DateTimeOffset? Time => IsNull ? (DateTimeOffset?)null : DateTimeOffset.Parse(Text, CultureInfo.InvariantCulture);

        /// <summary>A string, a bool, a long, or a double if it is written with a point or an exponent.</summary>
        internal object Scalar =>
            IsText ? Text
            : Text == "true" || Text == "false" ? IsTrue
            : long.TryParse(Text, NumberStyles.AllowLeadingSign, CultureInfo.InvariantCulture, out var whole) ? (object)whole : Number;

#if NETFRAMEWORK
        // The framework's reader shows JSON as XML, with the kind of each value in its attribute "type".
        internal bool IsNull => element == null || Kind == "null";
        internal string Text => IsNull || element.HasElements ? "" : element.Value;
        internal List<Json> Items => Kind == "array" ? element.Elements().Select(item => new Json(item)).ToList() : new List<Json>();
        private string Kind => element?.Attribute("type")?.Value;
        private bool IsText => Kind == "string";

        /// <summary>Those that are not null. A name that XML does not allow is in the attribute "item".</summary>
        internal Dictionary<string, Json> Members => (Kind == "object" ? element.Elements() : Element.EmptySequence)
            .Where(member => !new Json(member).IsNull)
            .ToDictionary(member => member.Attribute("item")?.Value ?? member.Name.LocalName, member => new Json(member));

        internal Json this[string name] => Kind == "object" ? new Json(element.Element(name)) : Null;

        /// <exception cref="FormatException">The bytes are not JSON.</exception>
        internal static Json Parse(byte[] utf8)
        {
            try
            {
                using (var reader = JsonReaderWriterFactory.CreateJsonReader(WithoutTypeHints(utf8), XmlDictionaryReaderQuotas.Max))
                {
                    return utf8.Length == 0 ? Null : new Json(XElement.Load(reader));
                }
            }
            catch (Exception cause) when (cause is XmlException || cause is InvalidOperationException)
            {
                throw new FormatException(cause.Message, cause);
            }
        }

        /// <summary>
        /// The reader takes a first member named __type for a hint to itself, and fails unless that is
        /// text. A header may have this name, so a null goes before it. No string holds a bare quote.
        /// </summary>
        private static byte[] WithoutTypeHints(byte[] utf8)
        {
            const string Hint = "{\"__type\":";
            for (var at = Array.IndexOf(utf8, (byte)'{'); at >= 0 && at + Hint.Length <= utf8.Length; at = Array.IndexOf(utf8, (byte)'{', at + 1))
            {
                if (utf8[at + 1] == '"' && Encoding.ASCII.GetString(utf8, at, Hint.Length) == Hint)
                {
                    return Encoding.UTF8.GetBytes(Encoding.UTF8.GetString(utf8).Replace(Hint, "{\"_\":null,\"__type\":"));
                }
            }
            return utf8;
        }
#else
        internal bool IsNull => element.ValueKind is JsonValueKind.Undefined or JsonValueKind.Null;

        internal string Text => element.ValueKind switch
        {
            JsonValueKind.String => element.GetString() ?? "",
            JsonValueKind.Number or JsonValueKind.True or JsonValueKind.False => element.GetRawText(),
            _ => "",
        };

        internal List<Json> Items => element.ValueKind == JsonValueKind.Array ? element.EnumerateArray().Select(item => new Json(item)).ToList() : [];

        private bool IsText => element.ValueKind == JsonValueKind.String;

        /// <summary>Those that are not null.</summary>
        internal Dictionary<string, Json> Members => element.ValueKind != JsonValueKind.Object ? [] : element.EnumerateObject()
            .Where(member => member.Value.ValueKind != JsonValueKind.Null)
            .ToDictionary(member => member.Name, member => new Json(member.Value));

        internal Json this[string name] =>
            element.ValueKind == JsonValueKind.Object && element.TryGetProperty(name, out var value) ? new Json(value) : Null;

        /// <exception cref="FormatException">The bytes are not JSON.</exception>
        internal static Json Parse(byte[] utf8)
        {
            try
            {
                return utf8.Length == 0 ? Null : new Json(JsonElement.Parse(utf8));
            }
            catch (JsonException cause)
            {
                throw new FormatException(cause.Message, cause);
            }
        }
#endif
    }
}
