using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Postroad.Messaging.Http
{
    /// <summary>
    /// A JSON value. .NET Framework has no reader for these short of a package. What is absent reads
    /// as null, and null as empty text, zero or false.
    /// </summary>
    internal sealed class Json
    {
        internal static readonly Json Null = new Json("");
        private const int DeepestNesting = 32;

        private readonly Dictionary<string, Json> fields = new Dictionary<string, Json>();

        private Json(string text) => Text = text;

        internal string Text { get; }
        internal List<Json> Items { get; } = new List<Json>();
        internal bool IsNull => this == Null;
        internal bool IsTrue => Text == "true";
        internal long Integer => IsNull ? 0 : long.Parse(Text, CultureInfo.InvariantCulture);
        internal double Number => IsNull ? 0 : double.Parse(Text, CultureInfo.InvariantCulture);
        internal Guid Guid => IsNull ? Guid.Empty : Guid.Parse(Text);
        internal byte[] Bytes => Convert.FromBase64String(Text);
        internal DateTime LocalTime => IsNull ? DateTime.MinValue : DateTime.Parse(Text, CultureInfo.InvariantCulture);

        internal Json this[string name] => fields.TryGetValue(name, out var value) ? value : Null;

        /// <exception cref="FormatException">The text is not JSON.</exception>
        internal static Json Parse(string text) => text.Length == 0 ? Null : new Parser(text).Value(0);

        private sealed class Parser
        {
            private readonly string text;
            private int at;

            internal Parser(string text) => this.text = text;

            private char Next => at < text.Length ? text[at] : throw new FormatException("The JSON is cut short.");

            internal Json Value(int depth)
            {
                if (depth > DeepestNesting)
                {
                    throw new FormatException("The JSON is nested too deeply.");
                }
                if (Take('"'))
                {
                    return new Json(RestOfString());
                }
                var isObject = Take('{');
                if (!isObject && !Take('['))
                {
                    return Word();
                }
                var container = new Json("");
                var end = isObject ? '}' : ']';
                if (Take(end))
                {
                    return container;
                }
                do
                {
                    var item = Value(depth + 1);
                    if (isObject)
                    {
                        Expect(':');
                        container.fields[item.Text] = Value(depth + 1);
                    }
                    else
                    {
                        container.Items.Add(item);
                    }
                }
                while (Take(','));
                Expect(end);
                return container;
            }

            private Json Word()
            {
                var start = at;
                while (char.IsLetterOrDigit(Next) || "+-.".IndexOf(Next) >= 0)
                {
                    at++;
                }
                var word = at > start ? text.Substring(start, at - start) : throw Unexpected();
                return word == "null" ? Null : new Json(word);
            }

            private string RestOfString()
            {
                var result = new StringBuilder();
                for (; Next != '"'; at++)
                {
                    if (Next != '\\')
                    {
                        result.Append(Next);
                        continue;
                    }
                    at++;
                    var escape = "bfnrt".IndexOf(Next);
                    if (Next == 'u' && at + 4 < text.Length)
                    {
                        result.Append((char)Convert.ToUInt16(text.Substring(at + 1, 4), 16));
                        at += 4;
                    }
                    else
                    {
                        result.Append(escape < 0 ? Next : "\b\f\n\r\t"[escape]);
                    }
                }
                at++;
                return result.ToString();
            }

            private bool Take(char wanted)
            {
                while (char.IsWhiteSpace(Next))
                {
                    at++;
                }
                var found = Next == wanted;
                at += found ? 1 : 0;
                return found;
            }

            private void Expect(char wanted)
            {
                if (!Take(wanted))
                {
                    throw Unexpected();
                }
            }

            private FormatException Unexpected() => new FormatException($"The JSON cannot have '{Next}' at {at}.");
        }
    }

    /// <summary>A JSON object to send.</summary>
    internal sealed class Fields
    {
        private readonly StringBuilder text = new StringBuilder();

        internal Fields With(string name, [AllowNull] object value)
        {
            text.Append(text.Length == 0 ? "" : ",").Append(Write(name)).Append(':').Append(Write(value));
            return this;
        }

        public override string ToString() => "{" + text + "}";

        private static string Write([AllowNull] object value)
        {
            if (value is string words)
            {
                return "\"" + string.Concat(words.Select(Escape)) + "\"";
            }
            if (value is byte[] bytes)
            {
                return "\"" + Convert.ToBase64String(bytes) + "\"";
            }
            if (value is IEnumerable items)
            {
                return "[" + string.Join(",", items.Cast<object>().Select(Write)) + "]";
            }
            if (value is bool flag)
            {
                return flag ? "true" : "false";
            }
            return value == null ? "null" : string.Format(CultureInfo.InvariantCulture, "{0}", value);
        }

        private static string Escape(char character) =>
            character < ' ' || character == '"' || character == '\\' ? $"\\u{(int)character:x4}" : character.ToString();
    }
}
